#include "server/resolve/purges.h"

#include <random>

namespace archd::impl {
namespace {

// Outside a farm: the mark for all namespaces, and those of single ones.
constexpr const char* kMarkFile = "epoch";
constexpr const char* kNamespaceMarksFile = "namespace-epochs";
// In a farm: the rules that the hot tier has been purged by.
constexpr const char* kAppliedFile = "purged";

uint64_t RandomNumber() {
  std::random_device source;
  return std::uniform_int_distribution<uint64_t>()(source);
}

}  // namespace

Purges::Purges(const StoreFolder& folder, TieredStore& store, PchPolicy& headers,
               const Tokens& tokens, AdminLog* admin_log)
    : folder_(folder), store_(store), headers_(headers), tokens_(tokens), admin_log_(admin_log) {
  if (admin_log != nullptr) {
    // Should the store leave the farm, an epoch from before the farm's purges must not come back.
    if (!folder.Read(kMarkFile).value_or("").empty()) folder.Write(kMarkFile, "");
    const auto applied = Decode<AppliedPurges>(folder.Read(kAppliedFile).value_or(""));
    applied_ = {applied.ids.begin(), applied.ids.end()};
    sweeper_ = std::make_unique<Sweeper>(store, folder);
    for (const AdminLog::Kind kind : {AdminLog::Kind::kPurge, AdminLog::Kind::kOutdate})
      admin_log->Follow(kind, [this, kind](const auto& entries) { Follow(kind, entries); });
    return;
  }
  const auto stored = ParseNumber(folder.Read(kMarkFile).value_or(""));
  marks_[""] = stored.value_or(RandomNumber());
  const auto namespaces = Decode<NamespaceMarks>(folder.Read(kNamespaceMarksFile).value_or(""));
  for (const NamespaceMark& one : namespaces.marks) marks_[one.name_space] = one.mark;
  try {
    if (!stored) SaveMarks();
  } catch (const Error& error) {  // The epoch then moves at the next start, which is harmless.
    Log(Level::kError, "store fault", {{"reason", error.what()}});
  }
}

uint64_t Purges::Epoch(const ToolkitSet& toolkits, const Namespace& name_space) const {
  // A namespace's packages may be derived from its parent's, and those from the grandparent's.
  Strings lineage = {"", name_space.name};
  for (std::string next = name_space.parent; std::ranges::find(lineage, next) == lineage.end();
       next = tokens_.Find(next).parent) {
    lineage.push_back(next);
  }
  uint64_t epoch = toolkits.digest.Number();
  const std::shared_lock lock(mutex_);
  for (const std::string& name : lineage) {
    if (const auto mark = marks_.find(name); mark != marks_.end()) epoch ^= mark->second;
  }
  return epoch | 1;
}

void Purges::SaveMarks() {
  NamespaceMarks namespaces;
  std::shared_lock lock(mutex_);
  const uint64_t for_all = marks_.at("");
  for (const auto& [name_space, mark] : marks_) {
    if (!name_space.empty()) namespaces.marks.push_back({name_space, mark});
  }
  lock.unlock();
  folder_.Write(kMarkFile, std::to_string(for_all));
  if (!namespaces.marks.empty()) folder_.Write(kNamespaceMarksFile, Encode(namespaces));
}

// Deletes what these rules cover from this daemon. The store has them among its rules already.
void Purges::Apply(const PurgeRules& rules) {
  std::set<std::string> namespaces;
  for (const PurgeRule& rule : rules) {
    if (!rule.key) namespaces.insert(rule.request.name_space);
  }
  // `name_space` is the namespace that was purged, or empty for all.
  for (const std::string& name_space : namespaces) headers_.Clear(name_space);

  KeySet files = store_.FilesOfPurgedSources(rules);
  if (sweeper_) sweeper_->Start(files);
  const PurgeReply reply = store_.PurgeHot(rules, std::move(files));
  const std::lock_guard lock(mutex_);
  last_reply_ = reply;
}

void Purges::Follow(AdminLog::Kind kind, const std::vector<AdminLog::Entry>& entries) {
  entries_[kind] = entries;
  PurgeRules rules;
  Marks marks;
  for (const auto& [its_kind, list] : entries_) {
    for (const AdminLog::Entry& entry : list) {
      PurgeRule rule{.id = Digest::Of(entry.name).Number(), .number = entry.number};
      if (its_kind == AdminLog::Kind::kPurge) {
        rule.request = Decode<PurgeRequest>(entry.body);
      } else {
        const auto outdate = Decode<Outdate>(entry.body);
        rule.request.name_space = outdate.name_space;
        rule.key = StoreKey::FromBytes(outdate.key);
      }
      marks[rule.request.name_space] += rule.id;
      if (its_kind == AdminLog::Kind::kPurge || rule.key) rules.push_back(std::move(rule));
    }
  }
  std::ranges::stable_sort(rules, {}, &PurgeRule::number);
  for (size_t i = 1; i < rules.size(); ++i) {
    if (rules[i].number == rules[i - 1].number)
      rules[i].shares_number = rules[i - 1].shares_number = true;
  }
  PurgeRules fresh;
  std::ranges::copy_if(rules, std::back_inserter(fresh),
                       [&](const PurgeRule& rule) { return !applied_.contains(rule.id); });
  store_.SetRules(std::move(rules));
  try {
    for (const PurgeRule& rule : fresh) applied_.insert(rule.id);
    fresh.empty() ? sweeper_->Start({}) : Apply(fresh);
    if (!fresh.empty() && !hot_tier_lags_)
      folder_.Write(kAppliedFile, Encode(AppliedPurges{{applied_.begin(), applied_.end()}}));
  } catch (const Error& error) {  // The store hides the entries, and the next start tries again.
    hot_tier_lags_ = true;
    Log(Level::kError, "store fault", {{"reason", error.what()}});
  }
  // Last, so that no client keeps a purged result under the new epoch.
  const std::lock_guard lock(mutex_);
  marks_ = std::move(marks);
}

PurgeReply Purges::Purge(const Caller& caller, PurgeRequest request) {
  caller.Require(Role::kAdmin, "purging");
  if (Encode(request).empty())
    Fail(Code::kInvalid, "name a source, a toolkit, a namespace or a token to purge");
  if (!request.toolkit.empty()) CudaVersion::Parse(request.toolkit);
  if (request.name_space.empty() && !caller.Sees("")) request.name_space = caller.name_space.name;
  if (!request.name_space.empty()) CheckName("namespace", request.name_space);
  if (!caller.Sees(request.name_space))
    Fail(Code::kDenied, "'{}' can purge only the namespace '{}'", caller.name,
         caller.name_space.name);

  const std::lock_guard changing(changing_);
  if (admin_log_ != nullptr) {
    admin_log_->Append(AdminLog::Kind::kPurge, Encode(request));
  } else {
    // The rule stays for work that is under way. It makes an earlier one like it needless.
    PurgeRules rules = *store_.rules();
    std::erase_if(rules,
                  [&](const PurgeRule& old) { return Encode(old.request) == Encode(request); });
    const PurgeRule rule{request, RandomNumber()};
    rules.push_back(rule);
    store_.SetRules(std::move(rules));
    try {
      Apply({rule});
    } catch (const Error&) {  // The entries are hidden, so clients must learn of it all the same.
      MoveOwnEpoch(request.name_space);
      throw;
    }
    MoveOwnEpoch(request.name_space);
  }
  const std::lock_guard lock(mutex_);
  return std::exchange(last_reply_, {});
}

// Outside a farm. The caller holds changing_.
void Purges::MoveOwnEpoch(const std::string& name_space) {
  {
    const std::lock_guard lock(mutex_);
    marks_[name_space] = RandomNumber();
  }
  SaveMarks();
}

void Purges::Replace(const StoreKey& key, const std::string& record,
                     const EntryMetadata& metadata) {
  const std::lock_guard changing(changing_);
  const auto put = [&] {
    if (!record.empty()) store_.Put(key, record, metadata);
  };
  if (admin_log_ == nullptr) {
    // Deleting is durable, and hides the old record even if the disk takes no new one.
    store_.EraseHot({key.Bytes()});
    put();
    return MoveOwnEpoch(key.name_space);
  }
  put();  // So that this replica is right even if the bucket is down.
  admin_log_->Append(AdminLog::Kind::kOutdate, Encode(Outdate{key.name_space, key.Bytes()}));
  put();  // The entry purged the first, which did not know of it.
}

}  // namespace archd::impl
