// The store as the daemon uses it: RocksDB, and behind it the farm's bucket, if there is one.
#pragma once

#include <shared_mutex>
#include <unordered_set>

#include "common/base/pool.h"
#include "common/model/protocol.h"
#include "server/farm/bucket.h"
#include "server/store/store.h"

namespace archd::impl {

struct PurgeRule {
  PurgeRequest request;
  uint64_t number = UINT64_MAX;  // It spares what was stored by a replica that knew of it.

  bool Covers(const StoreKey& key, const Label& label) const;
};

// Thread-safe. A bucket that is down or damaged costs hits; nothing here throws for it.
class Tiers {
 public:
  using Tick = std::function<void()>;  // Called each second of a wait.
  using Records = std::vector<std::optional<std::string>>;

  Tiers(Store& hot, Bucket* bucket);
  // Gives the uploads a few seconds.
  ~Tiers();

  Store& hot() { return hot_; }
  bool shared() const { return bucket_ != nullptr; }

  // Each from the hot tier, or else from the bucket, in parallel, and then kept in the hot tier.
  Records Fetch(const std::vector<StoreKey>& keys, const Tick& tick = nullptr);
  std::optional<std::string> Fetch(const StoreKey& key) {
    return std::move(Fetch({&key, &key + 1})[0]);
  }
  // Lists alone change under their keys. The upload merges one with the bucket's.
  void AddToList(const StoreKey& key, const Pointer& pointer, const Label& label);
  // Adds the bucket's pointers to the hot tier's.
  void RefreshList(const StoreKey& key);
  // Fetches what any replica has put on a shelf since then.
  void FetchShelf(const std::string& space, Shelf shelf, uint64_t since_ms, const Tick& tick);

  // The bucket gets it in the background, and however long it is down. Returns the label as stored.
  Label Put(const StoreKey& key, const std::string& record, Label label);
  // Keeps what another replica has made. False if it was purged.
  bool Adopt(const StoreKey& key, const std::string& record, const Label& label);
  // Waits until the bucket has these entries of the hot tier. False if it is down, or slow.
  bool Share(const std::vector<StoreKey>& keys);

  // The farm's purges so far, which hold for whatever comes from elsewhere.
  void SetRules(std::vector<PurgeRule> rules);
  // Each deletes what the rules cover: from the hot tier now, from the bucket in the background.
  PurgeReply PurgeHot(const std::string& space, const std::vector<PurgeRule>& rules);
  void PurgeBucket(const PurgeRule& rule);

  uint64_t fetched() const { return fetched_; }
  uint64_t damaged() const { return damaged_; }
  uint64_t uploading() const;

 private:
  struct Stored;

  std::optional<Stored> Read(const StoreKey& key);
  std::optional<std::string> Download(const StoreKey& key);
  void Enqueue(const StoreKey& key);
  void Upload(const StoreKey& key);
  void Write(const StoreKey& key);
  void NoteShared(const StoreKey& key);

  Store& hot_;
  Bucket* const bucket_;
  std::atomic<uint64_t> fetched_ = 0;
  std::atomic<uint64_t> damaged_ = 0;
  std::atomic<bool> stopping_ = false;

  std::mutex lists_mutex_;         // Held from reading a list until it is stored.
  std::shared_mutex rules_mutex_;  // Held from checking a label until it is stored.
  std::vector<PurgeRule> rules_;

  mutable std::mutex mutex_;
  std::condition_variable uploaded_;
  std::unordered_map<std::string, std::shared_future<std::optional<std::string>>> downloads_;
  std::unordered_map<std::string, bool> uploads_;  // True if it was put again meanwhile.
  std::unordered_set<std::string> in_bucket_;      // Forgotten each hour: objects expire.
  Clock::time_point in_bucket_since_ = Clock::now();

  Pool readers_;
  Pool writers_;
  Pool sweeper_;
};

}  // namespace archd::impl
