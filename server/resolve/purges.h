// Deleting from the store, and the epochs by which clients learn of it.
#pragma once

#include "server/auth/tokens.h"
#include "server/compile/pch_policy.h"
#include "server/farm/admin_log.h"
#include "server/farm/sweeper.h"
#include "server/farm/tiered_store.h"
#include "server/toolkit/toolkits.h"

namespace archd::impl {

// Thread-safe.
class Purges {
 public:
  // `admin_log` is null outside a farm.
  Purges(const StoreFolder& folder, TieredStore& store, PchPolicy& headers, const Tokens& tokens,
         AdminLog* admin_log);

  // The reply counts what this daemon's own store held, and has no epoch.
  PurgeReply Purge(const Caller& caller, PurgeRequest request);

  // Stores `record` in place of whatever any replica or the bucket has under `key`, and moves the
  // epoch of its namespace. An empty record leaves nothing there. Not to be called inside a
  // TieredStore::WriteScope.
  //
  // It is durable on return, and reaches other replicas as a purge does. It throws if the bucket or
  // the disk fails, and may then be called again.
  void Replace(const StoreKey& key, const std::string& record, const EntryMetadata& metadata);

  // The same on all replicas that have the same toolkits.
  uint64_t Epoch(const ToolkitSet& toolkits, const Namespace& name_space) const;

 private:
  // For each namespace, a number that changes when its epoch must. The one under "" is for all.
  using Marks = std::map<std::string, uint64_t>;

  void Follow(AdminLog::Kind kind, const std::vector<AdminLog::Entry>& entries);
  void Apply(const PurgeRules& rules);
  void MoveOwnEpoch(const std::string& name_space);
  void SaveMarks();

  const StoreFolder& folder_;
  TieredStore& store_;
  PchPolicy& headers_;
  const Tokens& tokens_;
  AdminLog* const admin_log_;
  std::mutex changing_;

  mutable std::shared_mutex mutex_;
  Marks marks_;
  PurgeReply last_reply_;

  // In a farm. Only Follow uses these, which the admin log calls one at a time.
  std::map<AdminLog::Kind, std::vector<AdminLog::Entry>> entries_;
  std::set<uint64_t> applied_;  // The rules, by id, that the hot tier has been purged by.
  bool hot_tier_lags_ = false;  // It hides entries that it could not delete.
  std::unique_ptr<Sweeper> sweeper_;
};

}  // namespace archd::impl
