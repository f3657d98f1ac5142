// Deleting from the store, and the epochs by which clients learn of it.
#pragma once

#include "server/auth/tokens.h"
#include "server/compile/precompiled.h"
#include "server/farm/ledger.h"
#include "server/farm/sweeper.h"
#include "server/farm/tiers.h"
#include "server/toolkit/toolkits.h"

namespace archd::impl {

// Thread-safe.
class Purges {
 public:
  // `ledger` is null outside a farm.
  Purges(const StoreFolder& folder, Tiers& store, PrecompiledHeaders& headers, const Tokens& tokens,
         Ledger* ledger);

  // The reply counts what this daemon's own store held, and has no epoch.
  PurgeReply Purge(const Caller& caller, PurgeRequest request);

  // These two are durable on return, and reach other replicas as a purge does. They throw if the
  // bucket or the disk fails, and may then be called again.
  //
  // Outdates the local caches of this namespace and its children, or of all if `space` is empty.
  void MoveEpoch(const std::string& space);
  // Stores `record` in place of whatever any replica or the bucket has under `key`, and moves the
  // epoch of its namespace. An empty record leaves nothing there. Not to be called inside a
  // Tiers::Work.
  void Replace(const StoreKey& key, const std::string& record, const Label& label);

  // The same on all replicas that have the same toolkits.
  uint64_t Epoch(const ToolkitSet& toolkits, const Namespace& space) const;

 private:
  // For each namespace, a number that changes when its epoch must. The one under "" is for all.
  using Marks = std::map<std::string, uint64_t>;

  void Follow(Ledger::Kind kind, const std::vector<Ledger::Entry>& entries);
  void Apply(const PurgeRules& rules);
  void MoveOwnEpoch(const std::string& space);
  void SaveMarks();

  const StoreFolder& folder_;
  Tiers& store_;
  PrecompiledHeaders& headers_;
  const Tokens& tokens_;
  Ledger* const ledger_;
  std::mutex changing_;

  mutable std::shared_mutex mutex_;
  Marks marks_;
  PurgeReply last_reply_;

  // In a farm. Only Follow uses these, which the ledger calls one at a time.
  std::map<Ledger::Kind, std::vector<Ledger::Entry>> entries_;
  std::set<uint64_t> applied_;  // The rules, by id, that the hot tier has been purged by.
  bool hot_tier_lags_ = false;  // It hides entries that it could not delete.
  std::unique_ptr<Sweeper> sweeper_;
};

}  // namespace archd::impl
