#include "server/farm/admin_log.h"

#include <random>
#include <set>

#include "common/base/attempt.h"
#include "common/base/codec.h"
#include "common/base/log.h"
#include "common/base/pool.h"
#include "common/model/record.h"

namespace archd::impl {
namespace {

const std::string kState = "state/";
// An empty object for each agreed value. It lies outside the state, to show when that is lost.
const std::string kMarkers = "agreed/";
const std::string kEntries = "state/ledger/";
const std::string kCopies = "state/copies/";
// A writer lists the bucket just before it writes, so its number is never this far behind.
constexpr uint64_t kOverlap = 200;
// With fewer entries the whole state fits one page of a listing, and is checked at each poll.
constexpr size_t kFewEntries = 490;
constexpr Seconds kFullListingInterval(60);

std::string Seal(const std::string& name, std::string_view body, uint64_t stamp = 0) {
  return SealRecord(Digest::Of(name), stamp, body, Packing::kPlain);
}

}  // namespace

AdminLog::AdminLog(Bucket& bucket, const StoreFolder& folder) : bucket_(bucket), folder_(folder) {
  const std::optional<std::string> copy = folder.Read(LocalName("ledger"));
  for (const Entry& entry : Decode<AdminLogCopy>(copy.value_or("")).entries)
    entries_[entry.name] = entry;
  try {
    if (!copy) Read();
    if (!copy && entries_.empty()) folder.Write(LocalName("ledger"), "");
  } catch (const Error& error) {
    Fail(Code::kUnavailable, "cannot join the farm: {}", error.what());
  }
}

std::string AdminLog::LocalName(const Bucket& bucket, std::string_view name) {
  return Format("farm-{}-{}", Digest::Of(bucket.url()).Short(), name);
}

uint64_t AdminLog::LastNumber() const {
  return entries_.empty() ? 0 : entries_.rbegin()->second.number;
}

void AdminLog::Follow(Kind kind, Follower follower) {
  const std::lock_guard lock(mutex_);
  followers_[kind] = std::move(follower);
  Tell(kind);
}

void AdminLog::Tell(Kind kind) {
  std::vector<Entry> entries;
  for (const auto& [name, entry] : entries_) {
    if (entry.kind == kind) entries.push_back(entry);
  }
  if (followers_.contains(kind)) followers_[kind](entries);
}

void AdminLog::Take(const std::vector<Entry>& entries) {
  if (entries.empty()) return;
  std::set<Kind> kinds;
  for (const Entry& entry : entries) {
    kinds.insert(entry.kind);
    entries_[entry.name] = entry;
  }
  try {
    for (const Kind kind : kinds) Tell(kind);
    AdminLogCopy copy;
    for (const auto& [name, entry] : entries_) copy.entries.push_back(entry);
    folder_.Write(LocalName("ledger"), Encode(copy));
  } catch (const Error&) {  // They are read again, until there is room on the disk.
    for (const Entry& entry : entries) entries_.erase(entry.name);
    throw;
  }
}

void AdminLog::Write(const Entry& entry) {
  for (const std::string& folder : {kCopies, kEntries})
    bucket_.Put(folder + entry.name, Seal(entry.name, Encode(entry)));
}

void AdminLog::Read() {
  tried_ = Clock::now();
  if (!ReadListing(entries_.size() < kFewEntries || tried_ >= full_listing_due_)) ReadListing(true);
  synced_ = tried_;
}

// Takes the entries that are new, and with `everything` restores what the bucket lacks. Without, it
// lists only the latest entries, and returns false if one of those is missing.
bool AdminLog::ReadListing(bool everything) {
  const std::string after =
      everything ? "" : Format("{}{:012}", kEntries, std::max(LastNumber(), kOverlap) - kOverlap);
  std::map<std::string, std::string> objects;  // With their tags.
  std::set<std::string> listed;
  for (const Bucket::Object& object : bucket_.List(everything ? kState : kEntries, after)) {
    objects[object.name] = object.tag;
    const bool is_entry = object.name.starts_with(kEntries) || object.name.starts_with(kCopies);
    if (is_entry && !object.name.ends_with('/')) listed.emplace(NameOf(object.name));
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
    Fail(Code::kUnavailable, "{} and its copy are damaged; restore or delete both", damaged[0]);
  if (!everything) {
    return std::ranges::all_of(entries_, [&](const auto& entry) {
      return kEntries + entry.first <= after || listed.contains(entry.first);
    });
  }
  // Entries first: a new replica goes on once it sees the agreed values.
  for (const auto& [name, entry] : entries_) {
    if (!objects.contains(kEntries + name) || !objects.contains(kCopies + name)) Write(entry);
  }
  for (auto& [name, ours] : agreed_) {
    const auto object = objects.find(kState + name);
    if (object != objects.end() && object->second == ours.checked) continue;
    Reconcile(name, ours);
    ours.checked = object != objects.end() ? std::optional(object->second) : std::nullopt;
  }
  full_listing_due_ = Clock::now() + kFullListingInterval;
  return true;
}

void AdminLog::Append(Kind kind, std::string body) {
  const std::lock_guard lock(mutex_);
  Read();
  std::random_device random;
  const uint64_t number = LastNumber() + 1;
  const Entry entry{Format("{:012}-{:08x}{:08x}", number, random(), random()), number, kind,
                    std::move(body)};
  Write(entry);
  Take({entry});
}

void AdminLog::Sync() {
  const auto asked = Clock::now();
  const std::lock_guard lock(mutex_);
  if (synced_.load() >= asked) return;
  if (tried_ >= asked)
    Fail(Code::kUnavailable, "cannot read the tokens and purges in {}", bucket_.url());
  std::this_thread::sleep_until(tried_ + Millis(250));
  Read();
}

void AdminLog::Poll() {
  const std::lock_guard lock(mutex_);
  try {
    if (!reachable() || Clock::now() >= tried_ + kInterval - Seconds(1)) Read();
  } catch (const Error& error) {
    if (reachable()) Log(Level::kError, "ledger fault", {{"reason", error.what()}});
  }
}

// Puts this store's value into the bucket, if that has none, a damaged one or a younger one.
void AdminLog::Reconcile(const std::string& name, Agreed& ours) {
  const std::optional<std::string> bytes = bucket_.Get(kState + name);
  const std::optional<std::string> theirs = Unseal(bytes, Digest::Of(name));
  if (!theirs || (theirs != ours.value && ours.since < StampOf(*bytes))) {
    bucket_.Put(kState + name, Seal(name, ours.value, ours.since), !bytes);
    Log(Level::kWarn, "the bucket's state is restored", {{"object", kState + name}});
  } else if (theirs != ours.value) {
    Log(Level::kError, "this replica keeps a value that differs from the farm's",
        {{"object", kState + name},
         {"remedy",
          Format("to take the farm's, stop it and delete {}/state/*{}*", folder_.path(), name)}});
  }
  // The bucket's policy may not cover that prefix.
  BestEffort("mark the state as agreed", [&] {
    if (!bucket_.Get(kMarkers + name)) bucket_.Put(kMarkers + name, "");
  });
}

// For a store that has no value yet.
AdminLog::Agreed AdminLog::AgreeAnew(const std::string& name, const std::string& proposal) {
  const std::string object = kState + name;
  const auto was_agreed = [&] {
    const auto marker = Attempt("read a marker", [&] { return bucket_.Get(kMarkers + name); });
    if (!marker && !reachable()) throw Error(marker.error());
    return marker && marker->has_value();  // The bucket's policy may not cover that prefix.
  };
  std::optional<std::string> bytes = bucket_.Get(object);
  if (!bytes && was_agreed()) {
    Log(Level::kWarn, "waiting for a replica to restore the bucket's state", {{"object", object}});
    for (const Deadline end = Clock::now() + 3 * kInterval; !bytes && Clock::now() < end;) {
      std::this_thread::sleep_for(Millis(250));
      bytes = bucket_.Get(object);
    }
    if (!bytes) {
      Fail(Code::kUnavailable,
           "{} has lost {}; start a replica that has run before, which restores it, or delete {} "
           "to begin anew, without the farm's tokens, purges and certificate",
           bucket_.url(), object, kMarkers);
    }
    Read();
  } else if (!bytes) {
    bucket_.Put(object, Seal(name, proposal, UnixSeconds()), true);
    bytes = bucket_.Get(object);
  }
  const std::optional<std::string> value = Unseal(bytes, Digest::Of(name));
  if (!value)
    Fail(Code::kUnavailable, "{} is damaged; a replica that has run before repairs it", object);
  return {*value, StampOf(*bytes)};
}

std::string AdminLog::Agree(const std::string& name, const std::string& proposal, bool binding) {
  const std::lock_guard lock(mutex_);
  const std::string since_name = LocalName(name) + "-since";
  Agreed ours;
  if (const std::optional<std::string> kept = folder_.Read(LocalName(name))) {
    ours = {*kept, ParseNumber(folder_.Read(since_name).value_or("")).value_or(0)};
  } else {
    ours = AgreeAnew(name, proposal);
    if (binding && ours.value != proposal) {
      Fail(Code::kInvalid,
           "the farm has another {0} than this store, whose clients would be locked out; to take "
           "the farm's and give them new files, delete {1}/state/{0}*",
           name, folder_.path());
    }
    folder_.Write(since_name, std::to_string(ours.since));
    folder_.Write(LocalName(name), ours.value);
  }
  agreed_[name] = ours;
  // A replica that has run before starts without the bucket.
  BestEffort("read the admin log", [&] {
    full_listing_due_ = {};
    if (reachable()) Read();
  });
  return ours.value;
}

}  // namespace archd::impl
