#include "server/store/database.h"

#include <rocksdb/cache.h>
#include <rocksdb/db.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/table.h>

#include <mutex>

#include "common/base/files.h"
#include "common/base/log.h"
#include "server/store/crash_guard.h"
#include "server/store/disk.h"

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
  // RocksDB takes a CURRENT that it may not look at for absent, and would begin anew over the rest.
  options.create_if_missing = IsAbsent(folder + "/CURRENT");
  options.create_missing_column_families = true;
  options.max_open_files = kMaxOpenFiles;
  options.max_total_wal_size = 64 << 20;
  options.allow_fallocate = false;
  options.info_log = std::make_shared<DebugLog>();
  options.stats_dump_period_sec = 0;

  rocksdb::BlockBasedTableOptions table;
  table.block_cache = rocksdb::NewLRUCache(32 << 20);
  table.checksum = rocksdb::kXXH3;
  table.filter_policy.reset(rocksdb::NewBloomFilterPolicy(10));
  rocksdb::ColumnFamilyOptions metadata;
  metadata.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
  metadata.compression = rocksdb::kNoCompression;  // Records arrive as zstd frames.
  metadata.write_buffer_size = 8 << 20;
  rocksdb::ColumnFamilyOptions records = metadata;
  records.write_buffer_size = 32 << 20;
  records.enable_blob_files = true;
  // Blob files have only CRC32C, which distributions build without the instruction for it.
  records.min_blob_size = 64 << 10;
  records.enable_blob_garbage_collection = true;

  rocksdb::DB* opened = nullptr;
  rocksdb::Status status = rocksdb::DB::Open(
      options, folder, {{rocksdb::kDefaultColumnFamilyName, records}, {"labels", metadata}},
      &tables, &opened);
  db.reset(opened);
  return status;
}

// A file that the database needs and that is gone counts too.
bool IsDamage(const rocksdb::Status& status) {
  return status.IsCorruption() || status.IsPathNotFound();
}

}  // namespace

Database::Database(std::string folder) : folder_(std::move(folder)) { Open(); }

Database::~Database() { Close(); }

void Database::Open() {
  const CrashGuard::Scope scope;
  const bool wiped = damaged_.exchange(false) && DiskWorks(folder_);
  const auto wipe = [&](const std::string& reason) {
    ++faults_;
    Log(Level::kError, "store is damaged; starting empty", {{"reason", reason}});
    RemoveTree(folder_);
  };
  if (wiped) wipe("corruption was found while running");
  rocksdb::Status status = OpenTables(folder_, tables_, db_);
  // RocksDB calls it an invalid argument when a damaged manifest or options file lacks a part.
  const auto damaged = [&] { return IsDamage(status) || status.IsInvalidArgument(); };
  // A fault that has passed may have looked like damage, so it has to show twice.
  if (damaged() && DiskWorks(folder_)) {
    status = OpenTables(folder_, tables_, db_);
    if (damaged()) {
      wipe(status.ToString());
      status = OpenTables(folder_, tables_, db_);
    }
  }
  if (status.ok()) {
    broken_ = false;
    return;
  }
  ++faults_;
  if (!broken_.exchange(true)) Log(Level::kError, "store fault", {{"reason", status.ToString()}});
}

void Database::Close() {
  if (!db_) return;
  const CrashGuard::Scope scope;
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

Database::Lookup Database::Get(Table table, std::string_view key) {
  const CrashGuard::Scope scope;
  const std::shared_lock lock(mutex_);
  if (!db_) return {.unknown = true};
  std::string value;
  rocksdb::ReadOptions options;
  options.fill_cache =
      table == kMetadata;  // A record fills its block, and the page cache has that.
  const rocksdb::Status status = db_->Get(options, tables_[table], key, &value);
  if (Check(status, false)) return {std::move(value)};
  return {.unknown = !status.IsNotFound() && !IsDamage(status)};
}

bool Database::Write(const std::vector<Change>& changes, bool sync) {
  const CrashGuard::Scope scope;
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
  rocksdb::WriteOptions options;
  options.sync = sync;
  return Check(db_->Write(options, &batch), true);
}

bool Database::ScanMetadata(std::string_view prefix,
                            const std::function<void(std::string_view, std::string_view)>& visit) {
  const CrashGuard::Scope scope;
  const std::shared_lock lock(mutex_);
  if (!db_) return false;
  rocksdb::ReadOptions options;
  options.fill_cache = false;
  const std::unique_ptr<rocksdb::Iterator> entry(db_->NewIterator(options, tables_[kMetadata]));
  for (entry->Seek(prefix); entry->Valid() && entry->key().starts_with(prefix); entry->Next()) {
    visit(entry->key().ToStringView(), entry->value().ToStringView());
  }
  return Check(entry->status(), true);
}

bool Database::Heal() {
  if (!broken_) return false;
  // Reopening writes the log out as tables. On a disk that is full or failing that would fail,
  // and take the hits with it.
  const std::optional<DiskSpace> disk = DiskSpace::Of(folder_);
  if (db_ && !damaged_ &&
      ((disk && disk->free_bytes < disk->Reserve()) || (IsFolder(folder_) && !CanWrite(folder_))))
    return false;
  const std::lock_guard lock(mutex_);
  Close();
  Open();
  return true;
}

void Database::Reclaim(uint64_t live_bytes, uint64_t slack) {
  const CrashGuard::Scope scope;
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
  for (rocksdb::ColumnFamilyHandle* table : tables_) {
    const rocksdb::Status status = db_->CompactRange(options, table, nullptr, nullptr);
    if (!status.IsIncomplete()) Check(status, true);
  }
}

void Database::StopReclaiming() {
  const std::shared_lock lock(mutex_);
  if (db_) db_->DisableManualCompaction();
}

}  // namespace archd::impl
