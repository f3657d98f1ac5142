#include "common/model/scan.h"

#include <algorithm>
#include <array>

namespace archd::impl {
namespace {

constexpr size_t kNone = std::string_view::npos;

bool IsBlank(char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\f' || c == '\v'; }

// Yields the directives of a text, with comments and line splices taken out.
class DirectiveReader {
 public:
  explicit DirectiveReader(std::string_view text) : text_(text) {}

  // Advances to the next directive, which `directive` gets without its "#".
  bool Next(std::string& directive) {
    while (at_ < text_.size()) {
      const char c = text_[at_];
      if (IsBlank(c) || c == '\n') {
        ++at_;
      } else if (c == '#') {
        ++at_;
        directive.clear();
        ReadLine(&directive);
        return true;
      } else if (!SkipSplice() && !SkipComment()) {
        saw_code_ = true;
        ReadLine(nullptr);
      }
    }
    return false;
  }

  size_t offset() const { return at_; }
  bool saw_code() const { return saw_code_; }

 private:
  bool SkipSplice() {
    if (text_[at_] != '\\') return false;
    size_t end = at_ + 1;
    while (end < text_.size() && IsBlank(text_[end])) ++end;
    if (end == text_.size() || text_[end] != '\n') return false;
    at_ = end + 1;
    return true;
  }

  bool SkipComment() {
    const std::string_view start = text_.substr(at_, 2);
    if (start == "/*") {
      SkipPast("*/", at_ + 2);
    } else if (start == "//") {
      while ((at_ = std::min(text_.find('\n', at_), text_.size())) < text_.size()) {
        size_t last = at_ - 1;
        while (IsBlank(text_[last])) --last;
        if (text_[last] != '\\') break;
        ++at_;
      }
    } else {
      return false;
    }
    return true;
  }

  void SkipPast(std::string_view end, size_t from) {
    const size_t found = text_.find(end, from);
    at_ = found == kNone ? text_.size() : found + end.size();
  }

  // An unclosed literal, such as an apostrophe under #if 0, ends with its line.
  void SkipLiteral(char close) {
    constexpr size_t kLongestDelimiter = 16;
    if (close == '"' && at_ > 0 && text_[at_ - 1] == 'R') {
      const std::string_view opening = text_.substr(at_ + 1, kLongestDelimiter + 1);
      if (const size_t size = opening.find_first_of("( \"\n");
          size != kNone && opening[size] == '(') {
        return SkipPast(Format("){}\"", opening.substr(0, size)), at_ + 1 + size);
      }
    }
    for (++at_; at_ < text_.size() && text_[at_] != '\n';) {
      if (SkipSplice()) continue;
      const char c = text_[at_];
      at_ = std::min(at_ + (c == '\\' ? 2 : 1), text_.size());
      if (c == close) return;
    }
  }

  // Whether the apostrophe here separates digits, as in 1'000.
  bool InNumber() const {
    size_t start = at_;
    while (start > 0 && at_ - start < 64 && IsIdentifierChar(text_[start - 1])) --start;
    return start < at_ && (IsDigit(text_[start]) || (start > 0 && text_[start - 1] == '\''));
  }

  // Moves past the end of the logical line.
  void ReadLine(std::string* line) {
    static constexpr auto kSpecial = [] {
      std::array<bool, 256> special{};
      for (const char c : std::string_view("\n\\/\"'")) special[c] = true;
      return special;
    }();
    while (at_ < text_.size()) {
      const size_t start = at_;
      const char c = text_[at_];
      if (c == '\n') {
        ++at_;
        return;
      }
      if (SkipSplice()) continue;
      if (SkipComment()) {
        if (line != nullptr) *line += ' ';
        continue;
      }
      if (c == '"' || (c == '\'' && !InNumber())) {
        SkipLiteral(c);
      } else {
        ++at_;
        while (at_ < text_.size() && !kSpecial[static_cast<uint8_t>(text_[at_])]) ++at_;
      }
      if (line != nullptr) line->append(text_.substr(start, at_ - start));
    }
  }

  std::string_view text_;
  size_t at_ = 0;
  bool saw_code_ = false;
};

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
  DirectiveReader reader(text);
  for (std::string directive; reader.Next(directive);) {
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

size_t LeadingIncludesSize(std::string_view text) {
  DirectiveReader reader(text);
  size_t size = 0;
  int depth = 0;
  bool included = false;
  for (std::string directive; reader.Next(directive) && !reader.saw_code();) {
    std::string_view rest = directive;
    const std::string_view word = ConsumeWord(rest);
    // These would disturb the line numbers or the stop mark that follow the prefix.
    if (word == "line" || word.empty() || IsDigit(word[0]) || Contains(rest, "hdrstop")) break;
    if (word.starts_with("if")) ++depth;
    if (word == "endif" && --depth < 0) break;
    included = included || IsInclude(word);
    if (included && depth == 0 && text[reader.offset() - 1] == '\n') {
      size = reader.offset();
      included = false;
    }
  }
  return size;
}

}  // namespace archd::impl
