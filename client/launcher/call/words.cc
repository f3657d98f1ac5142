#include "client/launcher/call/words.h"

#include <utility>

#include "client/launcher/call/uncached.h"

namespace archd::impl::launcher {
namespace {

bool IsAny(char c, std::string_view set) { return set.find(c) != std::string_view::npos; }

Strings SplitWords(std::string_view text, bool shell) {
  Strings words;
  bool in_word = false;
  char quote = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    char c = text[at];
    if (quote == 0 && IsAny(c, shell ? " \t" : " \t\r\n")) {
      in_word = false;
      continue;
    }
    const bool first = !std::exchange(in_word, true);
    if (first) words.emplace_back();
    if (quote == 0 ? c == '"' || (shell && c == '\'') : c == quote) {
      quote = quote == 0 ? c : '\0';
      continue;
    }
    const bool expands = IsAny(c, "$`") || (quote == 0 && IsAny(c, first ? "~#" : "")) ||
                         (quote == 0 && IsAny(c, ";&|<>()*?[{"));
    if (c == '\\' && quote != '\'' && at + 1 < text.size() &&
        (!shell || quote == 0 || IsAny(text[at + 1], "\"\\$`"))) {
      c = text[++at];
    } else if (shell && quote != '\'' && expands) {
      throw Uncached(Reason::kShellText, words.back() + c);
    }
    if (c == '\0' || c == '\n') throw Uncached(Reason::kShellText, words.back());
    words.back() += c;
  }
  if (quote != 0) throw Uncached(Reason::kShellText, words.back());
  return words;
}

}  // namespace

Strings SplitFlags(std::string_view text) { return SplitWords(text, false); }
Strings SplitCommand(std::string_view text) { return SplitWords(text, true); }

}  // namespace archd::impl::launcher
