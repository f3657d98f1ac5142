// Answers batches of actions: from the store, or by having them compiled.
#pragma once

#include "server/auth/tokens.h"
#include "server/compile/precompiled.h"
#include "server/resolve/plan.h"
#include "server/schedule/scheduler.h"
#include "server/status/metrics.h"
#include "server/store/store.h"

namespace archd::impl {

// Takes each reply of a call; `last` marks the final one. False once the client is gone.
template <class Reply>
using Sink = std::function<bool(const Reply& reply, bool last)>;

// The body of a record on the shelf of actions.
struct KeptAction {
  Action action;
  Digest file_set;

  static auto Fields(auto& m) { return std::tie(m.action, m.file_set); }
};

// Thread-safe. Calls throw for a request that is wrong as a whole.
class Resolver {
 public:
  struct Parts {
    const StoreFolder& folder;
    Store& store;
    Toolkits& toolkits;
    PrecompiledHeaders& headers;
    Scheduler& scheduler;
    Metrics& metrics;
    std::string scratch_folder;
  };
  struct Tally {
    uint64_t hits = 0;
    uint64_t compiled = 0;
    uint64_t failed = 0;
  };

  explicit Resolver(Parts parts);

  Tally Resolve(const Caller& caller, ResolveRequest request, const Sink<ResolveReply>& sink);
  void PutBlobs(const Caller& caller, const PutBlobsRequest& request);
  PurgeReply Purge(const Caller& caller, const PurgeRequest& request);

  uint64_t Epoch(const ToolkitSet& toolkits) const;

 private:
  class Batch;
  struct Miss {
    uint32_t index = 0;
    Task task;
    Digest source;
    Digest file_set;
    Digest key;
    std::string token;
  };

  Finish Compile(const Miss& miss);
  void KeepSources(const Miss& miss);

  const Parts parts_;
  std::mutex purge_mutex_;
  std::atomic<uint64_t> purge_mark_ = 0;  // Random; drawn anew by each purge.
};

}  // namespace archd::impl
