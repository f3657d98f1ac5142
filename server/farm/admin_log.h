// What a farm must not lose, and all its replicas must know: changes to tokens, and purges.
//
// Each change is an object of its own that is never rewritten, so replicas need no lock. They list
// the bucket every few seconds, and keep a copy, with which they start when it is down, and from
// which they restore what it loses.
#pragma once

#include <map>

#include "common/base/digest.h"
#include "server/farm/bucket.h"
#include "server/store/state.h"
#include "server/store/state_records.h"

namespace archd::impl {

// Thread-safe. Calls throw kUnavailable.
class AdminLog {
 public:
  static constexpr Seconds kInterval{5};

  using Entry = AdminLogEntry;
  using Kind = Entry::Kind;
  // Gets all entries of its kind, in order, each time that there are more.
  using Follower = std::function<void(const std::vector<Entry>&)>;

  // Throws only if this store has never reached the bucket.
  AdminLog(Bucket& bucket, const StoreFolder& folder);

  // It is first called now.
  void Follow(Kind kind, Follower follower);
  // Durable, and followed here, on return.
  void Append(Kind kind, std::string body);
  // Learns all that was appended before the call. Callers share requests, at most four a second.
  void Sync();
  // To be called every second.
  void Poll();

  // The value that the farm's first replica proposed under this name. A store keeps the value that
  // it got first, whatever becomes of the bucket. With `binding`, it has used its proposal already,
  // and so cannot take another: that throws kInvalid.
  std::string Agree(const std::string& name, const std::string& proposal, bool binding = false);

  // The name in the store's state under which a replica keeps something of this farm.
  static std::string LocalName(const Bucket& bucket, std::string_view name);

  bool reachable() const { return bucket_.health().up(); }
  uint64_t AgeSeconds() const { return MillisSince(synced_) / 1000; }

 private:
  struct Agreed {
    std::string value;
    uint64_t since = 0;                  // Unix seconds. Of two values, the bucket gets the older.
    std::optional<std::string> checked;  // The tag of the object that it was last compared with.
  };

  void Read();
  bool ReadListing(bool everything);
  void Reconcile(const std::string& name, Agreed& ours);
  Agreed AgreeAnew(const std::string& name, const std::string& proposal);
  void Write(const Entry& entry);
  void Take(const std::vector<Entry>& entries);
  void Tell(Kind kind);
  uint64_t LastNumber() const;
  std::string LocalName(std::string_view name) const { return LocalName(bucket_, name); }

  Bucket& bucket_;
  const StoreFolder& folder_;
  std::mutex mutex_;
  std::map<std::string, Entry> entries_;
  std::map<Kind, Follower> followers_;
  std::map<std::string, Agreed> agreed_;
  Clock::time_point tried_;
  std::atomic<Clock::time_point> synced_ = Clock::now();
  Deadline full_listing_due_;
};

}  // namespace archd::impl
