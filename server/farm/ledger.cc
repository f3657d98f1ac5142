#include "server/farm/ledger.h"

#include <random>
#include <set>

#include "common/base/codec.h"
#include "common/base/log.h"
#include "common/base/pool.h"
#include "common/model/record.h"

namespace archd::impl {
namespace {

const std::string kEntries = "state/ledger/";
const std::string kCopies = "state/copies/";
// A writer lists the bucket just before it writes, so its number is never this far behind.
constexpr uint64_t kOverlap = 200;

struct Copy {
  std::vector<Ledger::Entry> entries;

  static auto Fields(auto& m) { return std::tie(m.entries); }
};

std::string Seal(const std::string& name, std::string_view body) {
  return SealRecord(Digest::Of(name), 0, body, Packing::kPlain);
}

}  // namespace

Ledger::Ledger(Bucket& bucket, const StoreFolder& folder) : bucket_(bucket), folder_(folder) {
  const std::optional<std::string> copy = folder.Read(LocalName("ledger"));
  for (const Entry& entry : Decode<Copy>(copy.value_or("")).entries) entries_[entry.name] = entry;
  try {
    if (!copy) Read();
    if (!copy && entries_.empty()) folder.Write(LocalName("ledger"), "");
  } catch (const Error& error) {
    Fail(Code::kUnavailable, "cannot join the farm: {}", error.what());
  }
}

std::string Ledger::LocalName(std::string_view name) const {
  return Format("farm-{}-{}", Digest::Of(bucket_.url()).Short(), name);
}

uint64_t Ledger::LastNumber() const {
  return entries_.empty() ? 0 : entries_.rbegin()->second.number;
}

void Ledger::Follow(Kind kind, Follower follower) {
  const std::lock_guard lock(mutex_);
  followers_[kind] = std::move(follower);
  Tell(kind);
}

void Ledger::Tell(Kind kind) {
  std::vector<Entry> entries;
  for (const auto& [name, entry] : entries_) {
    if (entry.kind == kind) entries.push_back(entry);
  }
  if (followers_.contains(kind)) followers_[kind](entries);
}

void Ledger::Take(const std::vector<Entry>& entries) {
  if (entries.empty()) return;
  std::set<Kind> kinds;
  for (const Entry& entry : entries) {
    kinds.insert(entry.kind);
    entries_[entry.name] = entry;
  }
  try {
    for (const Kind kind : kinds) Tell(kind);
    Copy copy;
    for (const auto& [name, entry] : entries_) copy.entries.push_back(entry);
    folder_.Write(LocalName("ledger"), Encode(copy));
  } catch (const Error&) {  // They are read again, until there is room on the disk.
    for (const Entry& entry : entries) entries_.erase(entry.name);
    throw;
  }
}

void Ledger::Write(const Entry& entry) {
  for (const std::string& folder : {kCopies, kEntries})
    bucket_.Put(folder + entry.name, Seal(entry.name, Encode(entry)));
}

void Ledger::Read() {
  const bool everything = !read_everything_;
  tried_ = Clock::now();
  std::set<std::string> listed;
  std::string after =
      everything ? "" : Format("{}{:012}", kEntries, std::max(LastNumber(), kOverlap) - kOverlap);
  for (std::vector<Bucket::Object> page; !(page = bucket_.List(kEntries, after)).empty();) {
    for (const Bucket::Object& object : page) listed.emplace(NameOf(object.name));
    after = page.back().name;
    if (!everything && page.size() < 1000) break;
  }
  Strings unknown;
  std::ranges::copy_if(listed, std::back_inserter(unknown),
                       [&](const std::string& name) { return !entries_.contains(name); });
  std::vector<Entry> entries;
  Strings damaged;
  std::vector<std::shared_future<std::optional<std::string>>> bodies;
  Pool pool(std::min<size_t>(unknown.size(), 16));
  for (const std::string& name : unknown) {
    bodies.push_back(pool.Post([&] {
      const auto body = Unseal(bucket_.Get(kEntries + name), Digest::Of(name));
      return body ? body : Unseal(bucket_.Get(kCopies + name), Digest::Of(name));
    }));
  }
  for (size_t i = 0; i < unknown.size(); ++i) {
    const std::optional<std::string>& body = bodies[i].get();
    body ? entries.push_back(Decode<Entry>(*body)) : damaged.push_back(kEntries + unknown[i]);
  }
  // What is lost may be a revocation, so a new replica must not go on without it.
  if (damaged.empty() || !followers_.empty()) Take(entries);
  if (!damaged.empty())
    Fail(Code::kUnavailable, "{} and its copy are damaged; restore or delete it", damaged[0]);
  for (const auto& [name, entry] : entries_) {
    if (everything && !listed.contains(name)) Write(entry);
  }
  read_everything_ = true;
  synced_ = tried_;
}

uint64_t Ledger::Append(Kind kind, std::string body) {
  const std::lock_guard lock(mutex_);
  Read();
  std::random_device random;
  const uint64_t number = LastNumber() + 1;
  const Entry entry{Format("{:012}-{:08x}{:08x}", number, random(), random()), number, kind,
                    std::move(body)};
  Write(entry);
  Take({entry});
  return number;
}

void Ledger::Sync() {
  const auto asked = Clock::now();
  const std::lock_guard lock(mutex_);
  if (synced_.load() >= asked) return;
  if (tried_ >= asked)
    Fail(Code::kUnavailable, "cannot read the tokens and purges in {}", bucket_.url());
  std::this_thread::sleep_until(tried_ + Millis(250));
  Read();
}

void Ledger::Poll() {
  const std::lock_guard lock(mutex_);
  try {
    if (!reachable() || Clock::now() >= tried_ + kInterval - Seconds(1)) Read();
  } catch (const Error& error) {
    if (reachable()) Log(Level::kError, "ledger fault", {{"reason", error.what()}});
  }
}

std::string Ledger::Agree(const std::string& name, const std::string& proposal) {
  const std::string object = "state/" + name;
  const std::optional<std::string> kept = folder_.Read(LocalName(name));
  std::optional<std::string> agreed;
  try {
    if (kept && !reachable()) return *kept;
    const std::optional<std::string> bytes = bucket_.Get(object);
    agreed = Unseal(bytes, Digest::Of(name));
    if (!agreed && (kept || !bytes)) {
      bucket_.Put(object, Seal(name, kept.value_or(proposal)), !bytes);
      agreed = Unseal(bucket_.Get(object), Digest::Of(name));
    }
  } catch (const Error&) {
    if (!kept) throw;
    return *kept;
  }
  if (!agreed)
    Fail(Code::kUnavailable, "{} is damaged; restarting a replica that has run repairs it", object);
  if (agreed != kept) folder_.Write(LocalName(name), *agreed);
  return *agreed;
}

}  // namespace archd::impl
