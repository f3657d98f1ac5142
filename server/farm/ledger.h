// What a farm must not lose, and all its replicas must know: changes to tokens, and purges.
//
// Each change is an object of its own that is never rewritten, so replicas need no lock. They list
// the bucket every few seconds, and keep a copy, with which they start when it is down.
#pragma once

#include <map>

#include "common/base/digest.h"
#include "server/farm/bucket.h"
#include "server/store/state.h"

namespace archd::impl {

// Thread-safe. Calls throw kUnavailable.
class Ledger {
 public:
  static constexpr Seconds kInterval{5};

  enum class Kind : uint32_t { kTokens, kPurge };
  struct Entry {
    std::string name;
    uint64_t number = 0;  // Above those of all entries that its writer could see.
    Kind kind = Kind::kTokens;
    std::string body;

    static auto Fields(auto& m) { return std::tie(m.name, m.number, m.kind, m.body); }
  };
  // Gets all entries of its kind, in order, each time that there are more.
  using Follower = std::function<void(const std::vector<Entry>&)>;

  // Throws only if this store has never reached the bucket.
  Ledger(Bucket& bucket, const StoreFolder& folder);

  // It is first called now.
  void Follow(Kind kind, Follower follower);
  // Durable, and followed here, on return. Returns its number.
  uint64_t Append(Kind kind, std::string body);
  // Learns all that was appended before the call. Callers share requests, at most four a second.
  void Sync();
  // To be called every second.
  void Poll();

  // The value that the first replica proposed under this name.
  std::string Agree(const std::string& name, const std::string& proposal);

  bool reachable() const { return bucket_.health().up(); }
  uint64_t AgeSeconds() const { return MillisSince(synced_) / 1000; }

 private:
  void Read();
  void Write(const Entry& entry);
  void Take(const std::vector<Entry>& entries);
  void Tell(Kind kind);
  uint64_t LastNumber() const;
  std::string LocalName(std::string_view name) const;

  Bucket& bucket_;
  const StoreFolder& folder_;
  std::mutex mutex_;
  std::map<std::string, Entry> entries_;
  std::map<Kind, Follower> followers_;
  Clock::time_point tried_;
  std::atomic<Clock::time_point> synced_ = Clock::now();
  bool read_everything_ = false;
};

}  // namespace archd::impl
