#include "server/store/store.h"

#include <malloc.h>

#include "common/model/record.h"
#include "server/store/disk.h"

namespace archd::impl {
namespace {

constexpr uint64_t kEntryOverhead = 200;  // Two keys and a label.
constexpr uint64_t kMostUploadBytes = 256 << 20;
constexpr uint64_t kUploadLifeMs = 60'000;

std::string SpacePrefix(const std::string& space) { return space.empty() ? "" : space + "/"; }

// Evicting a tenth more than needed spreads the cost of reading all labels.
uint64_t Excess(uint64_t bytes, uint64_t limit) {
  return bytes > limit ? bytes - limit / 10 * 9 : 0;
}

}  // namespace

std::string StoreKey::Bytes() const {
  std::string bytes;
  bytes.reserve(space.size() + 2 + digest.data.size());
  return bytes.append(space).append({'/', static_cast<char>(shelf)}).append(digest.bytes());
}

std::optional<StoreKey> StoreKey::FromBytes(std::string_view bytes) {
  const size_t slash = bytes.find('/');
  if (slash == std::string_view::npos || bytes.size() != slash + 2 + sizeof(Digest))
    return std::nullopt;
  return StoreKey{std::string(bytes.substr(0, slash)), static_cast<Shelf>(bytes[slash + 1]),
                  Digest::FromBytes(bytes.substr(slash + 2))};
}

Store::Store(const std::string& folder, uint64_t most_bytes,
             std::function<uint64_t(const std::string&)> quota)
    : folder_(folder),
      most_bytes_(most_bytes),
      quota_(std::move(quota)),
      database_(folder),
      maintenance_(Seconds(3), [this] { Maintain(); }) {
  Recount();
}

Store::~Store() {
  database_.StopReclaiming();
  RecordUses();
}

std::optional<std::string> Store::Get(const StoreKey& key) {
  if (AwaitsPurge(key)) return std::nullopt;
  std::string bytes = key.Bytes();
  std::optional<std::string> record = database_.Get(Database::kRecords, bytes).value;
  if (record && !Record::Open(*record, key.digest)) {
    ++damaged_records_;
    Log(Level::kWarn, "damaged record",
        {{"namespace", key.space}, {"key", Hex(key.digest.bytes())}});
    record.reset();
  }
  if (!record && database_.Get(Database::kLabels, bytes).value) {
    // Has() must stop promising it, unless it has just been written.
    const std::lock_guard lock(write_mutex_);
    const Database::Lookup again = database_.Get(Database::kRecords, bytes);
    if (!again.unknown && !Record::Open(again.value.value_or(""), key.digest)) Erase({bytes});
  }
  const std::lock_guard lock(recent_mutex_);
  if (record) {
    uses_.insert_or_assign(std::move(bytes), UnixMillis());
  } else if (const auto upload = uploads_.find(bytes); upload != uploads_.end()) {
    record = upload->second;
  }
  return record;
}

std::optional<std::string> Store::Peek(const StoreKey& key) {
  return database_.Get(Database::kRecords, key.Bytes()).value;
}

bool Store::Has(const StoreKey& key) {
  if (AwaitsPurge(key)) return false;
  std::string bytes = key.Bytes();
  const bool stored = database_.Get(Database::kLabels, bytes).value.has_value();
  const std::lock_guard lock(recent_mutex_);
  if (!stored) return uploads_.contains(bytes);
  uses_.insert_or_assign(std::move(bytes), UnixMillis());
  return true;
}

void Store::Put(const StoreKey& key, const std::string& record, Label label) {
  const std::string bytes = key.Bytes();
  label.bytes = record.size() + kEntryOverhead + label.keeps.size() * bytes.size();
  label.last_use_ms = UnixMillis();
  if (key.shelf == Shelf::kBlobs) {
    const std::lock_guard lock(recent_mutex_);
    if (uploads_.try_emplace(bytes, record).second) {
      upload_order_.emplace_back(label.last_use_ms, bytes);
      upload_bytes_ += record.size() + kEntryOverhead;
    }
    ForgetUploads(0);
  }
  const uint64_t quota = quota_(key.space);
  const std::string encoded = Encode(label);
  const std::lock_guard lock(write_mutex_);
  const uint64_t replaced = ReadLabel(bytes).value_or(Label()).bytes;
  if (database_.Write({{Database::kRecords, bytes, record}, {Database::kLabels, bytes, encoded}})) {
    Account(key.space, static_cast<int64_t>(label.bytes - replaced));
  }
  if (bytes_ > most_bytes_ || (quota != 0 && bytes_by_space_[key.space] > quota))
    maintenance_.Wake();
}

std::optional<Label> Store::LabelOf(const StoreKey& key) {
  return AwaitsPurge(key) ? std::nullopt : ReadLabel(key.Bytes());
}

void Store::MarkShared(const StoreKey& key) {
  const std::lock_guard lock(write_mutex_);
  std::optional<Label> label = ReadLabel(key.Bytes());
  if (label && std::exchange(label->unshared, false))
    database_.Write({{Database::kLabels, key.Bytes(), Encode(*label)}});
}

bool Store::Scan(const std::string& space, const Filter& filter, Entries& entries) {
  return database_.ScanLabels(SpacePrefix(space),
                              [&](std::string_view bytes, std::string_view value) {
                                auto key = StoreKey::FromBytes(bytes);
                                auto label = Decode<Label>(value);
                                if (key && filter(*key, label))
                                  entries.emplace_back(std::move(*key), std::move(label));
                              });
}

Store::Entries Store::List(const std::string& space, const Filter& filter) {
  Entries entries;
  Scan(space, filter, entries);
  return entries;
}

std::optional<Store::Entries> Store::TryPurge(const std::string& space, const Filter& filter) {
  Entries entries;
  const bool complete = Scan(space, filter, entries);
  Strings keys;
  for (const auto& [key, label] : entries) keys.push_back(key.Bytes());
  {
    const std::lock_guard lock(recent_mutex_);
    for (const std::string& key : keys) {
      if (auto upload = uploads_.extract(key))
        upload_bytes_ -= upload.mapped().size() + kEntryOverhead;
    }
  }
  const std::lock_guard lock(write_mutex_);
  if (!Erase(keys, true) || !complete) return std::nullopt;
  if (std::ranges::any_of(entries,
                          [](const auto& one) { return one.first.shelf == Shelf::kBlobs; }))
    holds_purged_text_ = true;
  return entries;
}

Store::Entries Store::Purge(const std::string& space, const Filter& filter) {
  if (auto entries = TryPurge(space, filter)) return std::move(*entries);
  const std::lock_guard lock(purges_mutex_);
  failed_purges_.emplace_back(space, filter);
  has_failed_purges_ = true;
  Fail(Code::kInternal, "the store cannot be written to; see the daemon's log");
}

bool Store::AwaitsPurge(const StoreKey& key) {
  if (!has_failed_purges_) return false;
  const Database::Lookup label = database_.Get(Database::kLabels, key.Bytes());
  if (!label.value) return label.unknown && key.shelf != Shelf::kBlobs;
  const std::lock_guard lock(purges_mutex_);
  return std::ranges::any_of(failed_purges_, [&](const auto& purge) {
    return (purge.first.empty() || purge.first == key.space) &&
           purge.second(key, Decode<Label>(*label.value));
  });
}

void Store::RetryPurges() {
  const std::lock_guard lock(purges_mutex_);
  std::erase_if(failed_purges_,
                [&](const auto& purge) { return TryPurge(purge.first, purge.second).has_value(); });
  has_failed_purges_ = !failed_purges_.empty();
}

void Store::Maintain() {
  const std::lock_guard maintenance(maintenance_mutex_);
  if (database_.Heal()) Recount();
  RetryPurges();
  RecordUses();
  std::unique_lock lock(write_mutex_);
  const std::map<std::string, uint64_t> usage = bytes_by_space_;
  lock.unlock();
  const uint64_t evicted_before = evictions_;
  for (const auto& [space, bytes] : usage) {
    if (const uint64_t quota = quota_(space); quota != 0) Evict(space, Excess(bytes, quota));
  }
  // RocksDB cannot even delete on a full disk, so the store makes room before that. It gives up at
  // most half of itself at a time to whoever else is filling the disk.
  uint64_t limit = most_bytes_;
  if (const std::optional<DiskSpace> disk = DiskSpace::Of(folder_)) {
    const uint64_t room = bytes_ + disk->free_bytes;
    limit = std::min(limit, std::max(room - std::min(room, 2 * disk->Reserve()), bytes_ / 2));
  }
  Evict("", Excess(bytes_, limit));
  if (holds_purged_text_.exchange(false)) {
    database_.Reclaim(0, 0);
  } else if (evictions_ != evicted_before) {
    database_.Reclaim(bytes_, limit / 4);
  }

  const std::lock_guard recent(recent_mutex_);
  const uint64_t held = upload_bytes_;
  ForgetUploads(UnixMillis() - kUploadLifeMs);
  if (upload_bytes_ < held) malloc_trim(0);
}

std::optional<Label> Store::ReadLabel(const std::string& key) {
  const auto value = database_.Get(Database::kLabels, key).value;
  return value ? std::optional(Decode<Label>(*value)) : std::nullopt;
}

void Store::Account(const std::string& space, int64_t bytes) {
  bytes_by_space_[space] += bytes;
  bytes_ += bytes;
}

void Store::Recount() {
  const std::lock_guard lock(write_mutex_);
  bytes_by_space_.clear();
  bytes_ = 0;
  List("", [&](const StoreKey& key, const Label& label) {
    Account(key.space, static_cast<int64_t>(label.bytes));
    return false;
  });
}

// The caller holds write_mutex_.
bool Store::Erase(const Strings& keys, bool sync) {
  std::vector<Database::Change> changes;
  std::map<std::string, int64_t> freed;
  for (const std::string& key : keys) {
    freed[key.substr(0, key.find('/'))] +=
        static_cast<int64_t>(ReadLabel(key).value_or(Label()).bytes);
    changes.push_back({Database::kRecords, key});
    changes.push_back({Database::kLabels, key});
  }
  if (!changes.empty() && !database_.Write(changes, sync)) return false;
  for (const auto& [space, bytes] : freed) Account(space, -bytes);
  return true;
}

void Store::RecordUses() {
  std::unique_lock recent(recent_mutex_);
  const auto uses = std::exchange(uses_, {});
  recent.unlock();
  std::vector<std::pair<std::string, uint64_t>> pending(uses.begin(), uses.end());
  // Newest last, so that a file kept by many results is written once.
  std::sort(pending.begin(), pending.end(),
            [](const auto& a, const auto& b) { return a.second < b.second; });
  while (!pending.empty()) {
    const auto [key, time] = std::move(pending.back());
    pending.pop_back();
    const std::lock_guard lock(write_mutex_);
    std::optional<Label> label = ReadLabel(key);
    // A finer record of use would turn a stream of hits into a stream of writes, and only
    // matters when eviction is near.
    const uint64_t slack_ms =
        bytes_ < most_bytes_ / 2 && quota_(key.substr(0, key.find('/'))) == 0 ? 600'000 : 0;
    if (!label || label->last_use_ms + slack_ms >= time) continue;
    label->last_use_ms = time;
    database_.Write({{Database::kLabels, key, Encode(*label)}});
    for (std::string& kept : label->keeps) pending.emplace_back(std::move(kept), time);
  }
}

void Store::Evict(const std::string& space, uint64_t excess) {
  if (excess == 0) return;
  struct Candidate {
    uint64_t last_use_ms;
    uint64_t bytes;
    std::string key;
  };
  std::vector<Candidate> candidates;
  List(space, [&](const StoreKey& key, const Label& label) {
    candidates.push_back({label.last_use_ms, label.bytes, key.Bytes()});
    return false;
  });
  std::sort(candidates.begin(), candidates.end(),
            [](const Candidate& a, const Candidate& b) { return a.last_use_ms < b.last_use_ms; });
  for (auto next = candidates.begin(); excess > 0 && next != candidates.end();) {
    Strings keys;  // A few at a time, so that writers get their turn.
    for (; excess > 0 && next != candidates.end() && keys.size() < 256; ++next) {
      excess -= std::min(excess, next->bytes);
      keys.push_back(std::move(next->key));
    }
    const std::lock_guard lock(write_mutex_);
    if (!Erase(keys)) return;
    evictions_ += keys.size();
  }
}

// The caller holds recent_mutex_.
void Store::ForgetUploads(uint64_t before_ms) {
  while (!upload_order_.empty() &&
         (upload_bytes_ > kMostUploadBytes || upload_order_.front().first < before_ms)) {
    if (auto upload = uploads_.extract(upload_order_.front().second)) {
      upload_bytes_ -= upload.mapped().size() + kEntryOverhead;
    }
    upload_order_.pop_front();
  }
}

}  // namespace archd::impl
