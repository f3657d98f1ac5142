// Answers batches of actions: from the store, or by having them compiled.
#pragma once

#include "server/auth/tokens.h"
#include "server/resolve/distributed_jobs.h"
#include "server/resolve/purges.h"

namespace archd::impl {

// Thread-safe. Calls throw for a request that is wrong as a whole.
class Resolver {
 public:
  struct Parts {
    TieredStore& store;
    Toolkits& toolkits;
    Scheduler& scheduler;
    Metrics& metrics;
    Purges& purges;
    Jobs& jobs;
    DistributedJobs* distributed_jobs;  // Null without Redis.
  };

  explicit Resolver(Parts parts) : parts_(parts) {}

  const Parts& parts() const { return parts_; }
  void PutBlobs(const Caller& caller, const PutBlobsRequest& request);
  // The outcome of a hit. Calls that send the same large record at once get one copy of it.
  std::shared_ptr<const Outcome> Share(std::string record);

 private:
  const Parts parts_;
  std::mutex mutex_;
  // By the record's header, which has its key and its checksum.
  std::unordered_map<std::string, std::weak_ptr<const Outcome>> being_sent_;
  size_t next_sweep_ = 0;  // The size at which those that have been sent are removed.
};

}  // namespace archd::impl
