// Which entries a purge deletes: those that match it and were stored without knowledge of it.
//
// Each entry's metadata records the matching purges that its writer knew of, so neither a clock nor
// the order of two purges decides what is covered.
#pragma once

#include "common/model/protocol.h"
#include "server/store/store.h"

namespace archd::impl {

struct PurgeRule {
  static constexpr uint64_t kUnnumbered = UINT64_MAX;  // Outside a farm.

  PurgeRequest request;
  uint64_t id = 0;                // Unique, which a number is not.
  uint64_t number = kUnnumbered;  // In the admin log.
  std::optional<StoreKey> key;    // If set, it matches this entry alone.
  bool shares_number = false;     // With a purge that another replica took at the same time.

  bool Matches(const StoreKey& entry, const EntryMetadata& metadata) const;
  bool Covers(const StoreKey& entry, const EntryMetadata& metadata) const;
  // The namespace in which it can match; empty for all. What a token published may have gone into
  // the packages of other namespaces.
  std::string Scope() const { return request.token.empty() ? request.name_space : ""; }
};

// In the order of their numbers.
using PurgeRules = std::vector<PurgeRule>;

bool IsPurged(const PurgeRules& rules, const StoreKey& key, const EntryMetadata& metadata);
// Records in the metadata that its writer knew of `rules`.
void NoteKnownPurges(const PurgeRules& rules, const StoreKey& key, EntryMetadata& metadata);
// The one namespace in which these can match; empty for all.
std::string ScopeOf(const PurgeRules& rules);

// Adds to `metadata` the publishers of an entry whose content went into it. False if they are then
// too many to record.
bool InheritPublishers(EntryMetadata& metadata, const std::string& from_namespace,
                       const EntryMetadata& from);

}  // namespace archd::impl
