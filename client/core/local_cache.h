// The client's cache of results from one daemon and namespace. cache_folders.h explains ID.
//
//   CACHE_DIR/ID/KEY       a record, in a file named by its request key
//   CACHE_DIR/ID/epoch-*   what was last heard from that daemon (epoch_file.h)
//   CACHE_DIR/ID/size      about how many bytes the folder holds, and when they were counted
//   CACHE_DIR/ID/counts-*  what each front end has done (counters.h)
//   CACHE_DIR/ID/digests   the launcher's file digests (digest_table.h)
//   CACHE_DIR/ID/memo-*    what scans of headers found (scan_memo.h)
//   CACHE_DIR/ID/journal*  recent misses (journal.h)
#pragma once

#include "client/core/config.h"
#include "client/core/epoch_file.h"
#include "common/base/files.h"
#include "common/model/action.h"

namespace archd::impl {

// Not thread-safe, but any number of processes may share the folder. It never fails: a folder
// that is full, read-only or another user's costs hits.
class LocalCache {
 public:
  LocalCache(const Config& config, const Endpoint& endpoint);

  // Empty if the cache cannot be used.
  const std::string& folder() const { return folder_; }

  struct Entry {
    Result result;
    bool outdated = false;  // The daemon's toolkits have changed since, or it was purged.
  };
  std::optional<Entry> Get(const Digest& key) const;
  struct Body {
    std::string bytes;
    uint64_t epoch = 0;  // As given to Put.
    bool outdated = false;
  };
  std::optional<Body> GetBody(const Digest& key) const;
  // For what was compiled on this host, which no daemon can outdate.
  static constexpr uint64_t kOwnEpoch = 2;  // A daemon's are odd.
  void Put(const Digest& key, uint64_t epoch, std::string_view body);
  bool Has(const Digest& key) const;
  void Remove(const Digest& key);

  EpochFile& epoch_file() { return epoch_file_; }
  void NoteEpoch(uint64_t epoch) { epoch_file_.NoteAnswer(epoch); }

  // Accounts for bytes that were written into the folder other than by Put, and evicts if need be.
  void Settle(uint64_t other_bytes);

  struct Usage {
    uint64_t entries = 0;
    uint64_t bytes = 0;
    uint64_t damaged = 0;
  };
  // Both cover the folders of all daemons, and touch nothing that is not archd's.
  static Usage Measure(const Config& config);
  static Usage Clear(const Config& config);

 private:
  bool Reserve(uint64_t bytes);
  uint64_t Evict(uint64_t room) const;

  std::string folder_;
  Fd handle_;
  uint64_t max_bytes_;
  EpochFile epoch_file_;
};

}  // namespace archd::impl
