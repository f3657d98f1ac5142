#include "server/worker/vocabulary.h"

#include <algorithm>

#include "common/model/source_reader.h"

namespace archd::impl {
namespace {

// Joins the lines that end in a backslash, which may stand in the middle of a word.
std::string Spliced(std::string_view text) {
  std::string joined;
  for (size_t at = 0; (at = text.find('\\')) != std::string_view::npos;) {
    joined += text.substr(0, at);
    text.remove_prefix(at + 1);
    std::string_view rest = text;
    ConsumeWhile(rest, IsBlank);
    if (Consume(rest, "\n")) {
      text = rest;
    } else {
      joined += '\\';
    }
  }
  return joined.append(text);
}

}  // namespace

void Vocabulary::AddSource(std::string_view text) {
  AddTokens(ReplaceAll(Spliced(text), "%:", "#"));  // The digraph.
}

void Vocabulary::AddDirective(std::string directive) {
  std::string_view rest = Trim(directive);
  if (Consume(rest, "include") && Trim(rest).starts_with('<')) return;
  pastes_ |= directive.contains("##");
  std::ranges::replace(directive, '#', ' ');
  AddTokens(directive);
}

void Vocabulary::AddTokens(std::string_view text) {
  SourceReader reader(text);
  std::string directive;
  for (std::string_view token; !(token = reader.NextToken(directive)).empty();) {
    if (token == "#") {
      AddDirective(directive);
    } else if (token.starts_with('"')) {
      // _Pragma makes a directive of a literal.
      for (const std::string_view pragma : {"push_macro", "pop_macro"}) {
        if (token.contains(pragma)) words_.emplace(pragma);
      }
    } else if (IsIdentifierChar(token[0]) && !IsDigit(token[0]) && !words_.contains(token)) {
      words_.emplace(token);
    }
  }
}

bool Vocabulary::CanSpell(std::string_view name) const {
  std::vector<bool> spelt(name.size() + 1);  // For each length, whether that much of it can be.
  spelt[0] = true;
  for (size_t start = 0; start < name.size(); ++start) {
    if (!spelt[start]) continue;
    if (IsDigit(name[start])) spelt[start + 1] = true;
    for (size_t end = start + 1; end <= name.size(); ++end) {
      const std::string_view piece = name.substr(start, end - start);
      const auto next = words_.lower_bound(piece);
      if (next == words_.end() || !next->starts_with(piece)) break;
      if (*next == piece) spelt[end] = true;
    }
  }
  return spelt.back();
}

}  // namespace archd::impl
