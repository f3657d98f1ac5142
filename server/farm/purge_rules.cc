#include "server/farm/purge_rules.h"

#include <ranges>

namespace archd::impl {
namespace {

// A label lists this many purges by id. Older ones have reached every replica long since, so their
// number says enough.
constexpr size_t kMaxKnownPurges = 16;
constexpr size_t kMaxPublishers = 4096;

}  // namespace

bool PurgeRule::Matches(const StoreKey& entry, const Label& label) const {
  if (key) return key->digest == entry.digest && key->Bytes() == entry.Bytes();
  const auto in_space = [&](const std::string& space) {
    return request.space.empty() || space == request.space;
  };
  const auto inherited = [&](const Publisher& publisher) {
    return publisher.token == request.token && (in_space(entry.space) || in_space(publisher.space));
  };
  const bool own = in_space(entry.space) && (request.token.empty() || label.token == request.token);
  return (own || (!request.token.empty() && std::ranges::any_of(label.publishers, inherited))) &&
         (request.source.empty() || label.source == request.source) &&
         (request.toolkit.empty() || label.toolkit.Matches(request.toolkit));
}

bool PurgeRule::Covers(const StoreKey& entry, const Label& label) const {
  // A label without ids does not say which of two purges with one number its writer knew of.
  const bool known =
      label.known_below == 0
          ? number < label.purges || (number == label.purges && !shares_number)
          : number < label.known_below ||
                std::ranges::find(label.known_purges, id) != label.known_purges.end();
  return !known && Matches(entry, label);
}

bool IsPurged(const PurgeRules& rules, const StoreKey& key, const Label& label) {
  return std::ranges::any_of(rules, [&](const PurgeRule& rule) { return rule.Covers(key, label); });
}

void NoteKnownPurges(const PurgeRules& rules, const StoreKey& key, Label& label) {
  const bool numbered = !rules.empty() && rules.back().number != PurgeRule::kUnnumbered;
  label.purges = numbered ? rules.back().number : 0;
  label.known_purges.clear();
  label.known_below = 1;
  for (const PurgeRule& rule : rules | std::views::reverse) {
    if (!rule.Matches(key, label)) continue;
    if (numbered && label.known_purges.size() == kMaxKnownPurges) {
      label.known_below = rule.number + 1;
      return;
    }
    label.known_purges.push_back(rule.id);
  }
}

std::string ScopeOf(const PurgeRules& rules) {
  const std::string first = rules.empty() ? "" : rules[0].Scope();
  const auto same = [&](const PurgeRule& rule) { return rule.Scope() == first; };
  return std::ranges::all_of(rules, same) ? first : "";
}

bool InheritPublishers(Label& label, const std::string& from_space, const Label& from) {
  std::vector<Publisher>& all = label.publishers;
  all.push_back({from_space, from.token});
  Append(all, from.publishers);
  std::ranges::sort(all);
  all.erase(std::ranges::unique(all).begin(), all.end());
  return all.size() <= kMaxPublishers;
}

}  // namespace archd::impl
