// The store as the daemon uses it: RocksDB, and behind it the farm's bucket, if there is one.
#pragma once

#include <shared_mutex>
#include <unordered_set>

#include "common/base/pool.h"
#include "server/farm/bucket.h"
#include "server/farm/purge_rules.h"
#include "server/farm/source_files.h"

namespace archd::impl {

// Thread-safe. A bucket that is down or damaged costs hits; nothing here throws for it.
class TieredStore {
 public:
  using Download = std::shared_future<std::optional<std::string>>;
  using Records = std::vector<std::optional<std::string>>;

  TieredStore(Store& hot, Bucket* bucket);
  // Gives the uploads a few seconds.
  ~TieredStore();

  // Marks the start of work whose results this thread will Put. While it lives, a Put stores
  // nothing that matches a purge which came meanwhile.
  class WriteScope {
   public:
    explicit WriteScope(const TieredStore& store);
    WriteScope(const WriteScope&) = delete;
    ~WriteScope();

   private:
    const std::shared_ptr<const PurgeRules> known_;
    const PurgeRules* const outer_;
  };

  Store& hot() { return hot_; }
  Bucket* bucket() { return bucket_; }
  bool shared() const { return bucket_ != nullptr; }

  // The record from the hot tier, or else from the bucket, which the hot tier then keeps. Calls
  // `wake` once it is ready, unless it is so at once.
  Download StartFetch(const StoreKey& key, const Wake& wake = nullptr);
  // The same for several in parallel, and waits for them.
  Records Fetch(const std::vector<StoreKey>& keys);
  std::optional<std::string> Fetch(const StoreKey& key) {
    return shared() ? StartFetch(key).get() : hot_.Get(key);
  }
  // The metadata of an entry that has not been purged: in the hot tier, or with `anywhere` in
  // either.
  std::optional<EntryMetadata> FindMetadata(const StoreKey& key, bool anywhere);
  // A list has the publishers of all its pointers. The upload merges it with the bucket's.
  void AddToList(const StoreKey& key, const Pointer& pointer, EntryMetadata metadata);
  // Adds the bucket's pointers to the hot tier's.
  void RefreshList(const StoreKey& key);
  // Fetches the entries of a kind that any replica has stored since then.
  void FetchRecent(const std::string& name_space, EntryKind kind, uint64_t since_ms);

  // The bucket gets it in the background, and however long it is down. Returns the metadata as
  // stored.
  EntryMetadata Put(const StoreKey& key, const std::string& record, EntryMetadata metadata);
  // Uploads what an earlier run had not.
  void ResumeUploads();
  // Keeps what another replica has made. False if it was purged.
  bool Adopt(const StoreKey& key, const std::string& record, const EntryMetadata& metadata);
  // Waits until the bucket has these entries of the hot tier. False if it is down, or slow.
  bool Share(const std::vector<StoreKey>& keys);

  // The purges so far, which hold for whatever comes from elsewhere.
  void SetRules(PurgeRules rules);
  std::shared_ptr<const PurgeRules> rules() const;
  // The files of the hot tier's sources that `rules` cover, but for those that other sources use.
  KeySet FilesOfPurgedSources(const PurgeRules& rules);
  // Deletes from the hot tier these files, and what `rules` cover. Throws as Store::Purge does.
  PurgeReply PurgeHot(const PurgeRules& rules, KeySet files);

  // For the sweep of the bucket.
  void EraseHot(const KeySet& keys);
  // Deletes the object. If the hot tier has a newer entry under its key, that is uploaded again.
  // Throws kUnavailable.
  void Unshare(const StoreKey& key);
  // Waits for the requests that are writing to the bucket now.
  void AwaitWritesUnderWay();

  uint64_t fetched() const { return fetched_; }
  uint64_t damaged() const { return damaged_; }
  uint64_t uploading() const;

 private:
  struct Stored;

  std::optional<Stored> ReadHot(const StoreKey& key);
  Stored MergeLists(const StoreKey& key, Stored first, const Stored& second);
  std::optional<Stored> Read(const StoreKey& key);
  std::optional<std::string> ReadAndKeep(const StoreKey& key);
  void Enqueue(const StoreKey& key);
  void EnqueueAgain(const StoreKey& key);
  void Upload(const StoreKey& key);
  void Write(const StoreKey& key);
  void NoteShared(const StoreKey& key);

  Store& hot_;
  Bucket* const bucket_;
  std::atomic<uint64_t> fetched_ = 0;
  std::atomic<uint64_t> damaged_ = 0;
  std::atomic<bool> stopping_ = false;

  std::mutex lists_mutex_;                 // Held from reading a list until it is stored.
  mutable std::shared_mutex rules_mutex_;  // Held from checking metadata until it is stored.
  std::shared_ptr<const PurgeRules> rules_ = std::make_shared<PurgeRules>();

  mutable std::mutex mutex_;
  std::condition_variable uploaded_;
  std::unordered_map<std::string, std::pair<Download, std::vector<Wake>>> downloads_;
  std::unordered_map<std::string, bool> uploads_;  // True if it was put again meanwhile.
  std::unordered_set<std::string> in_bucket_;      // Forgotten each hour: objects expire.
  uint64_t writes_begun_ = 0;
  std::set<uint64_t> writes_under_way_;
  Clock::time_point in_bucket_since_ = Clock::now();

  Pool readers_;
  Pool writers_;
};

}  // namespace archd::impl
