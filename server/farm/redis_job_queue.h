// How replicas share work through Redis. None of it is precious: a job always stays in the queue of
// the replica that was asked, and that one runs it unless another holds its lease.
//
//   archd:FARM:jobs:TOOLKIT   a stream of offers, which one consumer group hands out once each
//   archd:FARM:lease:KEY      who is compiling a variant; it lapses unless renewed
//   archd:FARM:done:KEY       its outcome, for a while
//   archd:FARM:news           a stream of the keys whose leases were given up
#pragma once

#include <set>

#include "common/base/digest.h"
#include "common/base/periodic.h"
#include "server/farm/redis.h"

namespace archd::impl {

// Thread-safe. Nothing throws: with Redis away, every lease is granted and nothing is offered.
// Messages are signed with the farm's `secret`, so whoever can write to Redis cannot pass off code.
class RedisJobQueue {
 public:
  RedisJobQueue(const std::string& url, std::string secret);

  struct Claim {
    bool granted = true;
    std::optional<std::string> outcome;  // If it is done already.
  };
  Claim Take(const Digest& key, bool ignore_outcome);
  // `outcome` may be empty.
  void Release(const Digest& key, const std::string& outcome, Seconds life);
  std::optional<std::string> OutcomeOf(const Digest& key);
  // Waits up to a second for leases to be given up.
  std::vector<Digest> AwaitNews();

  struct Offer {
    Digest toolkit;
    std::string job;
    std::string id;  // Once posted.
  };
  void Post(std::vector<Offer>& offers);
  void Withdraw(const std::vector<Offer>& offers);
  // Waits up to a second for offers, and takes at most `limit` for each toolkit.
  Strings AwaitJobs(const std::vector<Digest>& toolkits, size_t limit);

  const Health& health() const { return redis_.health(); }

 private:
  std::string Name(std::string_view kind, const Digest& key) const;
  Strings TakeCommand(const Digest& key, bool ignore_outcome) const;
  std::string Sign(const std::string& message) const;
  std::optional<std::string> Verify(const std::string& signed_message) const;
  std::optional<std::vector<Redis::Reply>> Try(const std::vector<Strings>& commands);
  void Renew();

  Redis redis_;
  const std::string secret_;
  const std::string prefix_;
  const std::string self_;
  std::string last_news_ = "$";
  std::mutex mutex_;
  std::set<Digest> held_;
  Periodic renewal_;
};

}  // namespace archd::impl
