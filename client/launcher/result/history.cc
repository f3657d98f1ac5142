#include "client/launcher/result/history.h"

#include <set>

#include "common/base/compress.h"

namespace archd::impl::launcher {
namespace {

constexpr size_t kHexDigits = 64;

// "TAG\tVALUE", with digests cut short.
Strings Lines(const NvccCall& call) {
  Strings lines;
  for (const auto& [tag, value] : call.fields) {
    const bool is_digest = value.size() == kHexDigits &&
                           value.find_first_not_of("0123456789abcdef") == std::string::npos;
    lines.push_back(Format("{}\t{}", tag,
                           is_digest ? "#" + value.substr(0, 8) : Printable(ShowAbstract(value))));
  }
  return lines;
}

Strings Compare(const NvccCall& call, const Strings& before, const Strings& now) {
  Strings reasons;
  const auto list = [&](const Strings& these, const Strings& others, bool added) {
    std::multiset<std::string_view> unmatched(others.begin(), others.end());
    for (const std::string& line : these) {
      if (unmatched.extract(line)) continue;
      const size_t tab = line.find('\t');
      const std::string tag = line.substr(0, tab);
      if (!line.contains("\t#")) {
        reasons.push_back(
            Format("{} {}", Trim(ReplaceAll(line, "\t", " ")), added ? "is new" : "is gone"));
      } else if (added) {
        reasons.push_back((tag == "source text" ? call.source() : tag) + " changed");
      }
    }
  };
  list(now, before, true);
  list(before, now, false);
  if (reasons.empty())
    reasons.emplace_back(before == now ? "the result was evicted"
                                       : "the options are in another order");
  return reasons;
}

}  // namespace

Digest HistoryKey(const NvccCall& call) {
  return KeyBuilder("nvcc history").Add("name", NameOf(call.source())).Finish();
}

std::string HistoryNote(const NvccCall& call) { return Compress(Join(Lines(call), {"\0", 1}), 3); }

Strings CompareWithHistory(const NvccCall& call, const std::vector<Pointer>& history) {
  const Strings now = Lines(call);
  Strings best;
  for (const Pointer& pointer : history) {
    const std::string note = Decompress(pointer.note);
    const auto lines = Split(note, {"\0", 1});
    Strings reasons = Compare(call, Strings(lines.begin(), lines.end()), now);
    if (best.empty() || reasons.size() < best.size()) best = std::move(reasons);
  }
  return best.empty() ? Strings{"no source of this name was compiled before"} : best;
}

}  // namespace archd::impl::launcher
