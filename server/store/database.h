// RocksDB, as a cache that heals: a fault costs entries, never an exception or a restart.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <shared_mutex>

#include "common/base/text.h"

namespace rocksdb {
class ColumnFamilyHandle;
class DB;
class Status;
}  // namespace rocksdb

namespace archd::impl {

struct DiskSpace {
  uint64_t total_bytes = 0;
  uint64_t free_bytes = 0;

  static std::optional<DiskSpace> Of(const std::string& folder);
  // What the database needs free to work.
  uint64_t Reserve() const { return std::min<uint64_t>(128 << 20, total_bytes / 16); }
};

// Thread-safe.
class Database {
 public:
  // Labels are small and apart from the records, so that eviction can read them all.
  enum Table { kRecords, kLabels };
  struct Change {
    Table table;
    std::string key;
    std::optional<std::string_view> value;  // Empty to delete.
  };

  explicit Database(std::string folder);
  ~Database();

  std::optional<std::string> Get(Table table, std::string_view key);
  // All or nothing. Survives the death of the process, not of the machine.
  bool Write(const std::vector<Change>& changes);
  void ScanLabels(std::string_view prefix,
                  const std::function<void(std::string_view key, std::string_view value)>& visit);

  // After a fault, reopens the database, empty if it is damaged. True if it did.
  bool Heal();
  // Gives the room of deleted records back to the file system, if they take more than `slack`.
  void Reclaim(uint64_t live_bytes, uint64_t slack);
  uint64_t faults() const { return faults_; }

 private:
  void Open(bool wipe);
  void Close();
  bool Check(const rocksdb::Status& status, bool fatal);

  const std::string folder_;
  std::shared_mutex mutex_;  // Exclusive while reopening.
  std::unique_ptr<rocksdb::DB> db_;
  std::vector<rocksdb::ColumnFamilyHandle*> tables_;
  std::atomic<uint64_t> faults_ = 0;
  std::atomic<bool> broken_ = false;
  std::atomic<bool> damaged_ = false;
};

}  // namespace archd::impl
