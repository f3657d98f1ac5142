#include "server/resolve/purges.h"

#include <random>

namespace archd::impl {
namespace {

constexpr const char* kMarkFile = "epoch";

uint64_t RandomNumber() {
  std::random_device source;
  return std::uniform_int_distribution<uint64_t>()(source);
}

}  // namespace

Purges::Purges(const StoreFolder& folder, Tiers& store, PrecompiledHeaders& headers, Ledger* ledger)
    : folder_(folder), store_(store), headers_(headers), ledger_(ledger) {
  const auto stored = ParseNumber(folder.Read(kMarkFile).value_or(""));
  mark_ = stored.value_or(RandomNumber());
  try {
    if (ledger != nullptr) {
      ledger->Follow(Ledger::Kind::kPurge, [this](const auto& entries) { Follow(entries); });
    } else if (!stored) {
      folder.Write(kMarkFile, std::to_string(mark_));
    }
  } catch (const Error& error) {  // The epoch then moves at the next start, which is harmless.
    Log(Level::kError, "store fault", {{"reason", error.what()}});
  }
}

void Purges::Apply(const std::string& space, const std::vector<PurgeRule>& rules, uint64_t mark) {
  const PurgeReply reply = rules.empty() ? PurgeReply() : store_.PurgeHot(space, rules);
  headers_.Clear();
  mark_ = mark;
  folder_.Write(kMarkFile, std::to_string(mark));
  const std::lock_guard lock(mutex_);
  last_reply_ = reply;
}

void Purges::Follow(const std::vector<Ledger::Entry>& entries) {
  std::vector<PurgeRule> rules;
  KeyBuilder mark("purges");
  for (const Ledger::Entry& entry : entries) {
    rules.push_back({Decode<PurgeRequest>(entry.body), entry.number});
    mark.Add("purge", entry.name);
  }
  store_.SetRules(rules);
  if (const uint64_t number = mark.Finish().Number(); number != mark_) Apply("", rules, number);
}

PurgeReply Purges::Purge(const Caller& caller, PurgeRequest request) {
  caller.Require(Role::kAdmin, "purging");
  if (Encode(request).empty())
    Fail(Code::kInvalid, "name a source, a toolkit, a namespace or a token to purge");
  if (!request.toolkit.empty()) CudaVersion::Parse(request.toolkit);
  if (request.space.empty() && !caller.Sees("")) request.space = caller.space.name;
  if (!request.space.empty()) CheckName("namespace", request.space);
  if (!caller.Sees(request.space))
    Fail(Code::kDenied, "'{}' can purge only the namespace '{}'", caller.name, caller.space.name);

  const std::lock_guard purging(purging_);
  if (ledger_ == nullptr) {
    Apply(request.space, {{request}}, RandomNumber());
  } else {
    store_.PurgeBucket({request, ledger_->Append(Ledger::Kind::kPurge, Encode(request))});
  }
  const std::lock_guard lock(mutex_);
  return last_reply_;
}

}  // namespace archd::impl
