// Results that clients compile themselves, in the local cache and on the daemon.
#pragma once

#include "client/core/connection.h"
#include "client/core/local_cache.h"
#include "client/core/retry.h"
#include "common/action/action_cache.h"
#include "common/model/protocol.h"

namespace archd::impl {

// For one thread. A daemon that is down, slow or refusing costs hits and a moment: after one
// failure, no process with this local cache calls it for a while.
class Published : public ActionCache {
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
  // The compile that follows has so far restored and saved no action.
  void BeginCompile();
  // Keeps a new package, if the request names one, and the actions that the compile saved. Sends
  // them to the daemon if the token allows. A purge of an action that it restored takes them too.
  void Put(std::string_view body, PublishRequest request);

  // Empty if there is no usable local cache.
  const std::string& folder() const { return cache_.folder(); }
  // Why the daemon was of no use, if it was not.
  const std::string& trouble() const { return trouble_; }

 private:
  std::optional<ActionResult> Find(const Digest& key) override;
  void Store(const Digest& key, ActionResult result) override;
  const CachedPackage* Get(const Digest& key, const LookupRequest& request, bool ask_daemon);
  void Talk(const std::function<void()>& calls);
  std::vector<Pointer> Lookup(const LookupRequest& request);
  std::optional<LocalCache::Body> GetValid(const Digest& key, const LookupRequest& request,
                                           bool ask_daemon);
  void KeepLink(const Digest& key, const Link& link);

  LocalCache cache_;
  Connection connection_;
  Pause pause_;
  const bool offline_;
  bool may_publish_ = false;
  bool has_bucket_ = false;
  bool away_ = false;  // The trouble is that it does not answer.
  std::string trouble_;
  std::map<Digest, CachedPackage> packages_;
  // Of the compile under way.
  uint64_t epoch_ =
      LocalCache::kOwnEpoch;  // It is outdated as soon as any action that it restored.
  std::vector<Digest> derived_from_;
  std::vector<KeyedResult> saved_;
};

}  // namespace archd::impl
