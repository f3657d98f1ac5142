// Results that clients compile themselves, in the local cache and on the daemon.
#pragma once

#include <set>

#include "client/core/connection.h"
#include "client/core/local_cache.h"
#include "common/model/protocol.h"

namespace archd::impl {

// For one thread. A daemon that is down, slow or refusing costs hits and a moment: after one
// failure, no process with this local cache calls it for a while.
class Published {
 public:
  explicit Published(const Config& config);
  Published(const Published&) = delete;

  // A replica's list may lack what went through others; kBucket has that too.
  enum class From { kHere, kDaemon, kBucket };
  std::vector<Pointer> List(From from, const Digest& key, bool notes_only = false);
  struct CachedPackage {
    std::string body;
    From from = From::kHere;
    uint64_t epoch = 0;  // The daemon's when it was fetched, or LocalCache::kOwnEpoch.
  };
  // From the local cache if it can be. Null if there is none; else it lasts as long as this does.
  const CachedPackage* Get(const Digest& key, bool ask_daemon);

  // Puts a package from Get into the local cache, with a pointer to it.
  void Keep(const Digest& key, const Link& link);
  // Begins a compile, which so far has used no other package.
  void ClearSources() { sources_.clear(); }
  // The compile uses a stage of this package from Get. A purge of it also takes the new package.
  void AddSource(const Digest& key);
  // Keeps a new package, and sends it to the daemon if the token allows. Fills in the record
  // and `derived_from`.
  void Put(std::string_view body, PublishRequest request);

  // Empty if there is no usable local cache.
  const std::string& folder() const { return cache_.folder(); }
  // Why the daemon was of no use, if it was not.
  const std::string& trouble() const { return trouble_; }

 private:
  void Talk(const std::function<void()>& calls);
  std::vector<Pointer> Lookup(const LookupRequest& request);
  std::optional<LocalCache::Body> GetValid(const Digest& key, bool ask_daemon);
  void KeepLink(const Digest& key, const Link& link);

  LocalCache cache_;
  Connection connection_;
  const bool offline_;
  bool may_publish_ = false;
  bool has_bucket_ = false;
  bool away_ = false;  // The trouble is that it does not answer.
  std::string trouble_;
  std::map<Digest, CachedPackage> packages_;
  std::set<Digest> sources_;
};

}  // namespace archd::impl
