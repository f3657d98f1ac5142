// RocksDB, as a cache that heals: a fault costs hits, never an exception or a restart. Entries are
// given up only when their files are corrupt; any other fault is waited out.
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

// Thread-safe.
class Database {
 public:
  // Metadata is small and apart from the records, so that eviction can read all of it.
  enum Table { kRecords, kMetadata };
  struct Change {
    Table table;
    std::string key;
    std::optional<std::string_view> value;  // Empty to delete.
  };

  explicit Database(std::string folder);
  ~Database();

  struct Lookup {
    std::optional<std::string> value;
    bool unknown = false;  // It could not be read just now, and may well be there and whole.
  };
  Lookup Get(Table table, std::string_view key);
  // All or nothing. Survives the death of the process, and with `sync` that of the machine.
  bool Write(const std::vector<Change>& changes, bool sync = false);
  // False if it could not visit all.
  bool ScanMetadata(std::string_view prefix,
                    const std::function<void(std::string_view key, std::string_view value)>& visit);

  // After a fault, reopens the database, empty if it is damaged. True if it did.
  bool Heal();
  // Gives the room of deleted records back to the file system, if they take more than `slack`.
  void Reclaim(uint64_t live_bytes, uint64_t slack);
  // Ends a Reclaim that is under way, and makes later ones do nothing.
  void StopReclaiming();
  uint64_t faults() const { return faults_; }

 private:
  void Open();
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
