// Deleting from the store, and the epoch by which clients learn of it.
#pragma once

#include "server/auth/tokens.h"
#include "server/compile/precompiled.h"
#include "server/farm/ledger.h"
#include "server/farm/tiers.h"
#include "server/toolkit/toolkits.h"

namespace archd::impl {

// Thread-safe.
class Purges {
 public:
  // `ledger` is null outside a farm.
  Purges(const StoreFolder& folder, Tiers& store, PrecompiledHeaders& headers, Ledger* ledger);

  // The reply counts what this daemon's own store held, and has no epoch.
  PurgeReply Purge(const Caller& caller, PurgeRequest request);

  // The same on all replicas that have the same toolkits.
  uint64_t Epoch(const ToolkitSet& toolkits) const {
    return (toolkits.digest.Number() ^ mark_) | 1;
  }

 private:
  void Follow(const std::vector<Ledger::Entry>& entries);
  void Apply(const std::string& space, const std::vector<PurgeRule>& rules, uint64_t mark);

  const StoreFolder& folder_;
  Tiers& store_;
  PrecompiledHeaders& headers_;
  Ledger* const ledger_;
  std::mutex purging_;
  std::mutex mutex_;
  PurgeReply last_reply_;
  std::atomic<uint64_t> mark_ = 0;  // Moves with each purge.
};

}  // namespace archd::impl
