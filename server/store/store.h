// The daemon's cache of records, kept to its size by evicting what was least recently used.
#pragma once

#include <deque>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "common/base/codec.h"
#include "common/base/periodic.h"
#include "common/model/target.h"
#include "server/store/database.h"

namespace archd::impl {

enum class EntryKind : char {
  kBlobs = 'b',     // The content store: files that clients sent and that tools wrote, by digest.
  kFileSets = 'f',  // With kActions, what it takes to build a source with no client present.
  kActions = 'a',
  kVariants = 'v',  // What this daemon built. Nothing that a client sent is ever put here.
  kHints = 'h',
  kPackages = 'p',  // With kLists, what clients published.
  kLists = 'l',
  kResults = 'r',           // Of the tools that this daemon ran, by ActionKey.
  kPublishedResults = 's',  // The same from clients. No kernel is made from these.
  kUploads = 'u',  // Which files came with a source, so that a purge finds them if it never built.
};

struct StoreKey {
  std::string name_space;
  EntryKind kind;
  Digest digest;

  // "NAMESPACE/", the kind, the digest.
  std::string Bytes() const;
  static std::optional<StoreKey> FromBytes(std::string_view bytes);
};

// A token that published something, and the namespace in which it did.
struct Publisher {
  std::string name_space;
  std::string token;

  auto operator<=>(const Publisher&) const = default;
  static void Fields(auto& m, auto visit) { visit(Field{1, m.name_space}, Field{2, m.token}); }
};

// What the store knows of a record without reading it.
struct EntryMetadata {
  std::string source;  // The name of the main file.
  CudaVersion toolkit;
  std::string token;  // Who had it stored.
  Strings keeps;      // Keys that count as used whenever this one is.
  uint64_t bytes = 0;
  uint64_t last_use_ms = 0;
  uint64_t purges = 0;  // In a farm, the number of the last purge that its writer knew of.
  // Those beside `token` whose content went into it.
  std::vector<Publisher> publishers;
  // The purges that match it and that its writer knew of: these by their ids, and all with a
  // number below `known_below`. That is 0 in metadata from before purges had ids.
  std::vector<uint64_t> known_purges;
  uint64_t known_below = 0;
  bool unshared = false;  // The farm's bucket has yet to get it.

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.source}, Field{2, m.toolkit}, Field{3, m.token}, Field{4, m.keeps},
          Field{5, m.bytes}, Field{6, m.last_use_ms}, Field{7, m.purges}, Field{8, m.publishers},
          Field{9, m.known_purges}, Field{10, m.known_below}, Field{11, m.unshared});
  }
};

// Thread-safe. Nothing here throws for a damaged or full disk: entries go missing.
class Store {
 public:
  // `quota` gives a namespace's most bytes, or 0.
  Store(const std::string& folder, uint64_t max_bytes,
        std::function<uint64_t(const std::string&)> quota);
  ~Store();

  // A whole, undamaged record that was sealed under this key's digest.
  std::optional<std::string> Get(const StoreKey& key);
  // The record as it lies there, unchecked. This does not count as a use.
  std::optional<std::string> Peek(const StoreKey& key);
  bool Has(const StoreKey& key);
  std::optional<EntryMetadata> MetadataOf(const StoreKey& key);
  void Put(const StoreKey& key, const std::string& record, EntryMetadata metadata);
  void MarkShared(const StoreKey& key);

  using Filter = std::function<bool(const StoreKey&, const EntryMetadata&)>;
  using Entries = std::vector<std::pair<StoreKey, EntryMetadata>>;
  // Both look at one namespace, or at all if `name_space` is empty.
  Entries List(const std::string& name_space, const Filter& filter);
  // Durable on return. Throws kInternal if the entries cannot be deleted; the store then keeps
  // `filter`, hides what it matches, and tries again until it succeeds or is closed.
  Entries Purge(const std::string& name_space, const Filter& filter);

  // Records uses, evicts and repairs. Runs by itself every few seconds, and when the store is full.
  void Maintain();

  uint64_t bytes() const { return bytes_; }
  uint64_t evictions() const { return evictions_; }
  uint64_t faults() const { return damaged_records_ + database_.faults(); }

 private:
  std::optional<EntryMetadata> ReadMetadata(const std::string& key);
  bool Scan(const std::string& name_space, const Filter& filter, Entries& entries);
  std::optional<Entries> TryPurge(const std::string& name_space, const Filter& filter);
  bool AwaitsPurge(const StoreKey& key);
  void RetryPurges();
  void Account(const std::string& name_space, int64_t bytes);
  void Recount();
  bool Erase(const Strings& keys, bool sync = false);
  void RecordUses();
  void Evict(const std::string& name_space, uint64_t excess);
  void ForgetUploads(uint64_t before_ms);

  const std::string folder_;
  const uint64_t max_bytes_;
  const std::function<uint64_t(const std::string&)> quota_;
  Database database_;
  std::atomic<uint64_t> bytes_ = 0;
  std::atomic<uint64_t> evictions_ = 0;
  std::atomic<uint64_t> damaged_records_ = 0;

  std::mutex maintenance_mutex_;
  std::mutex write_mutex_;  // Keeps the metadata and the sums in step.
  std::map<std::string, uint64_t> bytes_by_namespace_;

  std::mutex purges_mutex_;
  std::vector<std::pair<std::string, Filter>> failed_purges_;  // Each with its namespace.
  std::atomic<bool> has_failed_purges_ = false;
  std::atomic<bool> holds_purged_text_ = false;  // In files that only a compaction rewrites.

  std::mutex recent_mutex_;
  std::unordered_map<std::string, uint64_t> uses_;  // A hit costs no write.
  // The last minute's uploads, so that a compile does not depend on room in the store.
  std::unordered_map<std::string, std::string> uploads_;
  std::deque<std::pair<uint64_t, std::string>> upload_order_;
  uint64_t upload_bytes_ = 0;

  Periodic maintenance_;
};

}  // namespace archd::impl
