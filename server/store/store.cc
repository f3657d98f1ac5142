#include "server/store/store.h"

#include <malloc.h>

#include "common/model/record.h"
#include "server/store/disk.h"

namespace archd::impl {
namespace {

constexpr uint64_t kEntryOverhead = 200;  // Two keys and the metadata.
constexpr uint64_t kMaxUploadBytes = 256 << 20;
constexpr uint64_t kUploadLifeMs = 60'000;

std::string NamespacePrefix(const std::string& name_space) {
  return name_space.empty() ? "" : name_space + "/";
}

// Evicting a tenth more than needed spreads the cost of reading all metadata.
uint64_t Excess(uint64_t bytes, uint64_t limit) {
  return bytes > limit ? bytes - limit / 10 * 9 : 0;
}

}  // namespace

std::string StoreKey::Bytes() const {
  std::string bytes;
  bytes.reserve(name_space.size() + 2 + digest.data.size());
  return bytes.append(name_space).append({'/', static_cast<char>(kind)}).append(digest.bytes());
}

std::optional<StoreKey> StoreKey::FromBytes(std::string_view bytes) {
  const size_t slash = bytes.find('/');
  if (slash == std::string_view::npos || bytes.size() != slash + 2 + sizeof(Digest))
    return std::nullopt;
  return StoreKey{std::string(bytes.substr(0, slash)), static_cast<EntryKind>(bytes[slash + 1]),
                  Digest::FromBytes(bytes.substr(slash + 2))};
}

Store::Store(const std::string& folder, uint64_t max_bytes,
             std::function<uint64_t(const std::string&)> quota)
    : folder_(folder),
      max_bytes_(max_bytes),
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
        {{"namespace", key.name_space}, {"key", Hex(key.digest.bytes())}});
    record.reset();
  }
  if (!record && database_.Get(Database::kMetadata, bytes).value) {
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
  const bool stored = database_.Get(Database::kMetadata, bytes).value.has_value();
  const std::lock_guard lock(recent_mutex_);
  if (!stored) return uploads_.contains(bytes);
  uses_.insert_or_assign(std::move(bytes), UnixMillis());
  return true;
}

void Store::Put(const StoreKey& key, const std::string& record, EntryMetadata metadata) {
  const std::string bytes = key.Bytes();
  metadata.bytes = record.size() + kEntryOverhead + metadata.keeps.size() * bytes.size();
  metadata.last_use_ms = UnixMillis();
  if (key.kind == EntryKind::kBlobs) {
    const std::lock_guard lock(recent_mutex_);
    if (uploads_.try_emplace(bytes, record).second) {
      upload_order_.emplace_back(metadata.last_use_ms, bytes);
      upload_bytes_ += record.size() + kEntryOverhead;
    }
    ForgetUploads(0);
  }
  const uint64_t quota = quota_(key.name_space);
  const std::string encoded = Encode(metadata);
  const std::lock_guard lock(write_mutex_);
  const uint64_t replaced = ReadMetadata(bytes).value_or(EntryMetadata()).bytes;
  if (database_.Write(
          {{Database::kRecords, bytes, record}, {Database::kMetadata, bytes, encoded}})) {
    Account(key.name_space, static_cast<int64_t>(metadata.bytes - replaced));
  }
  if (bytes_ > max_bytes_ || (quota != 0 && bytes_by_namespace_[key.name_space] > quota))
    maintenance_.Wake();
}

std::optional<EntryMetadata> Store::MetadataOf(const StoreKey& key) {
  return AwaitsPurge(key) ? std::nullopt : ReadMetadata(key.Bytes());
}

void Store::MarkShared(const StoreKey& key) {
  const std::lock_guard lock(write_mutex_);
  std::optional<EntryMetadata> metadata = ReadMetadata(key.Bytes());
  if (metadata && std::exchange(metadata->unshared, false))
    database_.Write({{Database::kMetadata, key.Bytes(), Encode(*metadata)}});
}

bool Store::Scan(const std::string& name_space, const Filter& filter, Entries& entries) {
  return database_.ScanMetadata(NamespacePrefix(name_space),
                                [&](std::string_view bytes, std::string_view value) {
                                  auto key = StoreKey::FromBytes(bytes);
                                  auto metadata = Decode<EntryMetadata>(value);
                                  if (key && filter(*key, metadata))
                                    entries.emplace_back(std::move(*key), std::move(metadata));
                                });
}

Store::Entries Store::List(const std::string& name_space, const Filter& filter) {
  Entries entries;
  Scan(name_space, filter, entries);
  return entries;
}

std::optional<Store::Entries> Store::TryPurge(const std::string& name_space, const Filter& filter) {
  Entries entries;
  const bool complete = Scan(name_space, filter, entries);
  Strings keys;
  for (const auto& [key, metadata] : entries) keys.push_back(key.Bytes());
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
                          [](const auto& one) { return one.first.kind == EntryKind::kBlobs; }))
    holds_purged_text_ = true;
  return entries;
}

Store::Entries Store::Purge(const std::string& name_space, const Filter& filter) {
  if (auto entries = TryPurge(name_space, filter)) return std::move(*entries);
  const std::lock_guard lock(purges_mutex_);
  failed_purges_.emplace_back(name_space, filter);
  has_failed_purges_ = true;
  Fail(Code::kInternal, "the store cannot be written to; see the daemon's log");
}

bool Store::AwaitsPurge(const StoreKey& key) {
  if (!has_failed_purges_) return false;
  const Database::Lookup metadata = database_.Get(Database::kMetadata, key.Bytes());
  if (!metadata.value) return metadata.unknown && key.kind != EntryKind::kBlobs;
  const std::lock_guard lock(purges_mutex_);
  return std::ranges::any_of(failed_purges_, [&](const auto& purge) {
    return (purge.first.empty() || purge.first == key.name_space) &&
           purge.second(key, Decode<EntryMetadata>(*metadata.value));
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
  const std::map<std::string, uint64_t> usage = bytes_by_namespace_;
  lock.unlock();
  const uint64_t evicted_before = evictions_;
  for (const auto& [name_space, bytes] : usage) {
    if (const uint64_t quota = quota_(name_space); quota != 0)
      Evict(name_space, Excess(bytes, quota));
  }
  // RocksDB cannot even delete on a full disk, so the store makes room before that. It gives up at
  // most half of itself at a time to whoever else is filling the disk.
  uint64_t limit = max_bytes_;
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

std::optional<EntryMetadata> Store::ReadMetadata(const std::string& key) {
  const auto value = database_.Get(Database::kMetadata, key).value;
  return value ? std::optional(Decode<EntryMetadata>(*value)) : std::nullopt;
}

void Store::Account(const std::string& name_space, int64_t bytes) {
  bytes_by_namespace_[name_space] += bytes;
  bytes_ += bytes;
}

void Store::Recount() {
  const std::lock_guard lock(write_mutex_);
  bytes_by_namespace_.clear();
  bytes_ = 0;
  List("", [&](const StoreKey& key, const EntryMetadata& metadata) {
    Account(key.name_space, static_cast<int64_t>(metadata.bytes));
    return false;
  });
}

// The caller holds write_mutex_.
bool Store::Erase(const Strings& keys, bool sync) {
  std::vector<Database::Change> changes;
  std::map<std::string, int64_t> freed;
  for (const std::string& key : keys) {
    freed[key.substr(0, key.find('/'))] +=
        static_cast<int64_t>(ReadMetadata(key).value_or(EntryMetadata()).bytes);
    changes.push_back({Database::kRecords, key});
    changes.push_back({Database::kMetadata, key});
  }
  if (!changes.empty() && !database_.Write(changes, sync)) return false;
  for (const auto& [name_space, bytes] : freed) Account(name_space, -bytes);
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
    std::optional<EntryMetadata> metadata = ReadMetadata(key);
    // A finer record of use would turn a stream of hits into a stream of writes, and only
    // matters when eviction is near.
    const uint64_t slack_ms =
        bytes_ < max_bytes_ / 2 && quota_(key.substr(0, key.find('/'))) == 0 ? 600'000 : 0;
    if (!metadata || metadata->last_use_ms + slack_ms >= time) continue;
    metadata->last_use_ms = time;
    database_.Write({{Database::kMetadata, key, Encode(*metadata)}});
    for (std::string& kept : metadata->keeps) pending.emplace_back(std::move(kept), time);
  }
}

void Store::Evict(const std::string& name_space, uint64_t excess) {
  if (excess == 0) return;
  struct Candidate {
    uint64_t last_use_ms;
    uint64_t bytes;
    std::string key;
  };
  std::vector<Candidate> candidates;
  List(name_space, [&](const StoreKey& key, const EntryMetadata& metadata) {
    candidates.push_back({metadata.last_use_ms, metadata.bytes, key.Bytes()});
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
         (upload_bytes_ > kMaxUploadBytes || upload_order_.front().first < before_ms)) {
    if (auto upload = uploads_.extract(upload_order_.front().second)) {
      upload_bytes_ -= upload.mapped().size() + kEntryOverhead;
    }
    upload_order_.pop_front();
  }
}

}  // namespace archd::impl
