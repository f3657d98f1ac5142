#include "common/model/scan.h"

#include <utility>

#include "common/model/source_reader.h"

namespace archd::impl {
namespace {

constexpr size_t kNone = std::string_view::npos;

std::string_view ConsumeWord(std::string_view& text) {
  ConsumeWhile(text, IsBlank);
  return ConsumeWhile(text, IsIdentifierChar);
}

void AddOperand(std::string_view text, bool next, std::vector<Include>& includes) {
  ConsumeWhile(text, [](char c) { return IsBlank(c) || c == '('; });
  if (text.empty() || (text[0] != '"' && text[0] != '<')) return;
  const bool angled = text[0] == '<';
  text = text.substr(1, 4096);  // No path is longer.
  const size_t size = text.find(angled ? '>' : '"');
  if (size != kNone && size > 0)
    includes.push_back({std::string(text.substr(0, size)), angled, next});
}

bool IsInclude(std::string_view word) {
  return word == "include" || word == "include_next" || word == "import";
}

}  // namespace

std::vector<Include> ScanIncludes(std::string_view text) {
  std::vector<Include> includes;
  SourceReader reader(text);
  for (std::string directive; reader.NextDirective(directive);) {
    std::string_view rest = directive;
    if (const std::string_view word = ConsumeWord(rest); IsInclude(word)) {
      AddOperand(rest, word == "include_next", includes);
      continue;
    }
    for (size_t at = 0; (at = rest.find("__has_include")) != kNone;) {
      rest.remove_prefix(at);
      const bool next = ConsumeWord(rest) == "__has_include_next";
      AddOperand(rest, next, includes);
    }
  }
  return includes;
}

std::vector<LeadingInclude> LeadingIncludes(std::string_view text) {
  SourceReader reader(text);
  std::vector<LeadingInclude> includes;
  std::string directives;
  int depth = 0;
  bool included = false;
  for (std::string directive; reader.NextDirective(directive) && !reader.saw_code();) {
    std::string_view rest = directive;
    const std::string_view word = ConsumeWord(rest);
    // These depend on the line numbers, or would disturb them or the stop mark after the prefix.
    if (word == "line" || word.empty() || IsDigit(word[0]) || rest.contains("hdrstop") ||
        rest.contains("__LINE__"))
      break;
    if (word.starts_with("if")) ++depth;
    if (word == "endif" && --depth < 0) break;
    directives += Format("#{} {}\n", word, Trim(rest));
    included = included || IsInclude(word);
    if (included && depth == 0 && text[reader.offset() - 1] == '\n') {
      includes.push_back({reader.offset(), std::exchange(directives, {})});
      included = false;
    }
  }
  return includes;
}

}  // namespace archd::impl
