// Answers batches of actions: from the store, or by having them compiled.
#pragma once

#include "server/auth/tokens.h"
#include "server/resolve/purges.h"
#include "server/resolve/teamwork.h"

namespace archd::impl {

// Takes each reply of a call; `last` marks the final one. False once the client is gone.
template <class Reply>
using Sink = std::function<bool(const Reply& reply, bool last)>;

// Thread-safe. Calls throw for a request that is wrong as a whole.
class Resolver {
 public:
  struct Parts {
    Tiers& store;
    Toolkits& toolkits;
    Scheduler& scheduler;
    Metrics& metrics;
    Purges& purges;
    Jobs& jobs;
    Teamwork* teamwork;  // Null without Redis.
  };
  struct Tally {
    uint64_t hits = 0;
    uint64_t compiled = 0;
    uint64_t failed = 0;
  };

  explicit Resolver(Parts parts) : parts_(parts) {}

  Tally Resolve(const Caller& caller, ResolveRequest request, const Sink<ResolveReply>& sink);
  void PutBlobs(const Caller& caller, const PutBlobsRequest& request);

 private:
  class Batch;

  const Parts parts_;
};

}  // namespace archd::impl
