// Deletes from the bucket what purges cover.
//
// Every replica sweeps for each purge that it learns of, once its own uploads that began earlier
// have landed. So a sweep does not depend on the replica that took the purge, and finds what one
// that was cut off uploaded late. What is left to do is kept in the store's state.
#pragma once

#include "server/farm/tiered_store.h"
#include "server/store/state.h"
#include "server/store/state_records.h"

namespace archd::impl {

// Thread-safe.
class Sweeper {
 public:
  Sweeper(TieredStore& store, const StoreFolder& folder);
  ~Sweeper() { stopping_ = true; }

  // Sweeps in the background for those of the store's rules that it has not finished. `files`
  // belong to purged sources that the bucket may never have heard of; they go too, unless another
  // source uses them.
  void Start(const KeySet& files);

 private:
  using Visitor = std::function<void(const StoreKey&, const EntryMetadata&)>;

  void Run();
  void Sweep(const PurgeRules& rules, KeySet files, uint64_t written_since);
  void DeleteUnused(KeySet files);
  void VisitMetadata(const std::string& folder, uint64_t written_since, const Visitor& visit);
  void Delete(const KeySet& keys);
  std::shared_future<void> Post(std::function<void()> request);
  void RequireRunning() const;
  std::optional<std::string> ReadRecord(const StoreKey& key);
  void Save();

  TieredStore& store_;
  Bucket& bucket_;
  const StoreFolder& folder_;
  const std::string state_name_;
  std::atomic<bool> stopping_ = false;

  std::mutex mutex_;
  std::set<uint64_t> swept_;
  KeySet files_;
  bool started_ = false;

  // For each purge between its two passes, when the first began and when the second is due.
  struct FirstPass {
    uint64_t began = 0;  // Unix seconds.
    Deadline second_due;
  };
  std::map<uint64_t, FirstPass> first_passes_;

  Pool pool_{8};
  Periodic chore_;
};

}  // namespace archd::impl
