#include "client/core/differences.h"

#include <map>
#include <set>

namespace archd::impl {
namespace {

constexpr char kFingerprintMark = '#';

// By tag, the values that `these` has more often than `others`.
std::map<std::string_view, Strings> Surplus(const std::vector<KeyField>& these,
                                            const std::vector<KeyField>& others) {
  std::multiset<std::pair<std::string_view, std::string_view>> unmatched;
  for (const auto& [tag, value] : others) unmatched.emplace(tag, value);
  std::map<std::string_view, Strings> surplus;
  for (const auto& [tag, value] : these) {
    if (!unmatched.extract({tag, value})) surplus[tag].push_back(value);
  }
  return surplus;
}

std::string Show(std::string_view tag, const std::string& value) {
  return value.empty() || value[0] == kFingerprintMark ? std::string(tag)
                                                       : Format("{} {}", tag, value);
}

}  // namespace

std::string Fingerprint(const Digest& digest) { return kFingerprintMark + digest.Short(); }

Strings Differences(const std::vector<KeyField>& before, const std::vector<KeyField>& now) {
  Strings reasons;
  auto gone = Surplus(before, now);
  for (const auto& [tag, values] : Surplus(now, before)) {
    if (Strings& old = gone[tag]; old.size() == 1 && values.size() == 1) {
      reasons.push_back(Show(tag, values[0]) == tag || old[0].empty()
                            ? Format("{} changed", tag)
                            : Format("{} changed from {} to {}", tag, old[0], values[0]));
      old.clear();
    } else {
      for (const std::string& value : values) reasons.push_back(Show(tag, value) + " is new");
    }
  }
  for (const auto& [tag, values] : gone) {
    for (const std::string& value : values) reasons.push_back(Show(tag, value) + " is gone");
  }
  return reasons;
}

Strings FirstReasons(Strings reasons) {
  constexpr size_t kMaxReasons = 20;
  if (const size_t count = reasons.size(); count > kMaxReasons + 1) {
    reasons.resize(kMaxReasons);
    reasons.push_back(Format("and {} more", count - kMaxReasons));
  }
  return reasons;
}

}  // namespace archd::impl
