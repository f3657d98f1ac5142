#include "server/store/database.h"

#include <rocksdb/cache.h>
#include <rocksdb/db.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/table.h>
#include <sys/statvfs.h>

#include <mutex>

#include "common/base/files.h"
#include "common/base/log.h"

namespace archd::impl {
namespace {

// RocksDB's own log file trips an assertion when the disk is full.
class DebugLog : public rocksdb::Logger {
 public:
  DebugLog() : Logger(rocksdb::InfoLogLevel::WARN_LEVEL) {}

  using Logger::Logv;
  void Logv(const char* format, va_list arguments) override {
    std::array<char, 512> text{};
    vsnprintf(text.data(), text.size(), format, arguments);
    Log(Level::kDebug, "rocksdb", {{"message", text.data()}});
  }
  void LogHeader(const char* /*format*/, va_list /*arguments*/) override {}
};

rocksdb::Status OpenTables(const std::string& folder,
                           std::vector<rocksdb::ColumnFamilyHandle*>& tables,
                           std::unique_ptr<rocksdb::DB>& db) {
  rocksdb::DBOptions options;
  options.create_if_missing = true;
  options.create_missing_column_families = true;
  options.max_open_files = 512;
  options.max_total_wal_size = 64 << 20;
  options.allow_fallocate = false;
  options.info_log = std::make_shared<DebugLog>();
  options.stats_dump_period_sec = 0;

  rocksdb::BlockBasedTableOptions table;
  table.block_cache = rocksdb::NewLRUCache(32 << 20);
  table.checksum = rocksdb::kXXH3;
  table.filter_policy.reset(rocksdb::NewBloomFilterPolicy(10));
  rocksdb::ColumnFamilyOptions labels;
  labels.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
  labels.compression = rocksdb::kNoCompression;  // Records arrive as zstd frames.
  labels.write_buffer_size = 8 << 20;
  rocksdb::ColumnFamilyOptions records = labels;
  records.write_buffer_size = 32 << 20;
  records.enable_blob_files = true;
  // Blob files have only CRC32C, which distributions build without the instruction for it.
  records.min_blob_size = 64 << 10;
  records.enable_blob_garbage_collection = true;

  rocksdb::DB* opened = nullptr;
  rocksdb::Status status = rocksdb::DB::Open(
      options, folder, {{rocksdb::kDefaultColumnFamilyName, records}, {"labels", labels}}, &tables,
      &opened);
  db.reset(opened);
  return status;
}

}  // namespace

std::optional<DiskSpace> DiskSpace::Of(const std::string& folder) {
  struct statvfs disk{};
  if (statvfs(folder.c_str(), &disk) != 0) return std::nullopt;
  return DiskSpace{disk.f_blocks * disk.f_frsize, disk.f_bavail * disk.f_frsize};
}

Database::Database(std::string folder) : folder_(std::move(folder)) { Open(false); }

Database::~Database() { Close(); }

void Database::Open(bool wipe) {
  rocksdb::Status status =
      wipe ? rocksdb::Status::Corruption("found while running") : OpenTables(folder_, tables_, db_);
  if (!status.ok() && !status.IsNoSpace()) {
    ++faults_;
    Log(Level::kError, "store is damaged; starting empty", {{"reason", status.ToString()}});
    RemoveTree(folder_);
    status = OpenTables(folder_, tables_, db_);
  }
  damaged_ = false;
  if (status.ok()) broken_ = false;
  Check(status, true);
}

void Database::Close() {
  if (!db_) return;
  for (rocksdb::ColumnFamilyHandle* table : tables_)
    db_->DestroyColumnFamilyHandle(table).PermitUncheckedError();
  tables_.clear();
  db_.reset();
}

bool Database::Check(const rocksdb::Status& status, bool fatal) {
  if (status.ok() || status.IsNotFound()) return status.ok();
  ++faults_;
  if (fatal && status.IsCorruption()) damaged_ = true;
  if (!fatal || !broken_.exchange(true))
    Log(Level::kError, "store fault", {{"reason", status.ToString()}});
  return false;
}

std::optional<std::string> Database::Get(Table table, std::string_view key) {
  const std::shared_lock lock(mutex_);
  std::string value;
  rocksdb::ReadOptions options;
  options.fill_cache = table == kLabels;  // A record fills its block, and the page cache has that.
  if (!db_ || !Check(db_->Get(options, tables_[table], key, &value), false)) return std::nullopt;
  return value;
}

bool Database::Write(const std::vector<Change>& changes) {
  const std::shared_lock lock(mutex_);
  if (!db_ || broken_) return false;
  rocksdb::WriteBatch batch;
  for (const Change& change : changes) {
    rocksdb::ColumnFamilyHandle* table = tables_[change.table];
    if (!Check(change.value ? batch.Put(table, change.key, *change.value)
                            : batch.Delete(table, change.key),
               false))
      return false;
  }
  return Check(db_->Write({}, &batch), true);
}

void Database::ScanLabels(std::string_view prefix,
                          const std::function<void(std::string_view, std::string_view)>& visit) {
  const std::shared_lock lock(mutex_);
  if (!db_) return;
  rocksdb::ReadOptions options;
  options.fill_cache = false;
  const std::unique_ptr<rocksdb::Iterator> entry(db_->NewIterator(options, tables_[kLabels]));
  for (entry->Seek(prefix); entry->Valid() && entry->key().starts_with(prefix); entry->Next()) {
    visit(entry->key().ToStringView(), entry->value().ToStringView());
  }
  Check(entry->status(), true);
}

bool Database::Heal() {
  if (!broken_) return false;
  // Reopening writes the log out as tables. Without room it would fail, and take the hits with it.
  const std::optional<DiskSpace> disk = DiskSpace::Of(folder_);
  if (disk && disk->free_bytes < disk->Reserve() && !damaged_) return false;
  const std::lock_guard lock(mutex_);
  Close();
  Open(damaged_);
  return true;
}

void Database::Reclaim(uint64_t live_bytes, uint64_t slack) {
  const std::shared_lock lock(mutex_);
  uint64_t on_disk = 0;
  for (const std::string& name : ListFolder(folder_)) {
    on_disk += FileStamp::Of(JoinPath(folder_, name)).value_or(FileStamp()).size;
  }
  if (!db_ || on_disk <= live_bytes + slack) return;
  rocksdb::CompactRangeOptions options;
  options.bottommost_level_compaction = rocksdb::BottommostLevelCompaction::kForceOptimized;
  options.blob_garbage_collection_policy = rocksdb::BlobGarbageCollectionPolicy::kForce;
  options.blob_garbage_collection_age_cutoff = 1;
  for (rocksdb::ColumnFamilyHandle* table : tables_)
    Check(db_->CompactRange(options, table, nullptr, nullptr), true);
}

}  // namespace archd::impl
