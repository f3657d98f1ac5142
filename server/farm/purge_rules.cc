#include "server/farm/purge_rules.h"

#include <ranges>

namespace archd::impl {
namespace {

// An entry's metadata lists this many purges by id. Older ones have reached every replica long
// since, so their number says enough.
constexpr size_t kMaxKnownPurges = 16;
constexpr size_t kMaxPublishers = 4096;

}  // namespace

bool PurgeRule::Matches(const StoreKey& entry, const EntryMetadata& metadata) const {
  if (key) return key->digest == entry.digest && key->Bytes() == entry.Bytes();
  const auto in_namespace = [&](const std::string& name_space) {
    return request.name_space.empty() || name_space == request.name_space;
  };
  const auto inherited = [&](const Publisher& publisher) {
    return publisher.token == request.token &&
           (in_namespace(entry.name_space) || in_namespace(publisher.name_space));
  };
  const bool own =
      in_namespace(entry.name_space) && (request.token.empty() || metadata.token == request.token);
  return (own || (!request.token.empty() && std::ranges::any_of(metadata.publishers, inherited))) &&
         (request.source.empty() || metadata.source == request.source) &&
         (request.toolkit.empty() || metadata.toolkit.Matches(request.toolkit));
}

bool PurgeRule::Covers(const StoreKey& entry, const EntryMetadata& metadata) const {
  // Metadata without ids does not say which of two purges with one number its writer knew of.
  const bool known =
      metadata.known_below == 0
          ? number < metadata.purges || (number == metadata.purges && !shares_number)
          : number < metadata.known_below ||
                std::ranges::find(metadata.known_purges, id) != metadata.known_purges.end();
  return !known && Matches(entry, metadata);
}

bool IsPurged(const PurgeRules& rules, const StoreKey& key, const EntryMetadata& metadata) {
  return std::ranges::any_of(rules,
                             [&](const PurgeRule& rule) { return rule.Covers(key, metadata); });
}

void NoteKnownPurges(const PurgeRules& rules, const StoreKey& key, EntryMetadata& metadata) {
  const bool numbered = !rules.empty() && rules.back().number != PurgeRule::kUnnumbered;
  metadata.purges = numbered ? rules.back().number : 0;
  metadata.known_purges.clear();
  metadata.known_below = 1;
  for (const PurgeRule& rule : rules | std::views::reverse) {
    if (!rule.Matches(key, metadata)) continue;
    if (numbered && metadata.known_purges.size() == kMaxKnownPurges) {
      metadata.known_below = rule.number + 1;
      return;
    }
    metadata.known_purges.push_back(rule.id);
  }
}

std::string ScopeOf(const PurgeRules& rules) {
  const std::string first = rules.empty() ? "" : rules[0].Scope();
  const auto same = [&](const PurgeRule& rule) { return rule.Scope() == first; };
  return std::ranges::all_of(rules, same) ? first : "";
}

bool InheritPublishers(EntryMetadata& metadata, const std::string& from_namespace,
                       const EntryMetadata& from) {
  std::vector<Publisher>& all = metadata.publishers;
  all.push_back({from_namespace, from.token});
  Append(all, from.publishers);
  std::ranges::sort(all);
  all.erase(std::ranges::unique(all).begin(), all.end());
  return all.size() <= kMaxPublishers;
}

}  // namespace archd::impl
