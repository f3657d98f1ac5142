#include "common/model/source_reader.h"

#include <algorithm>
#include <array>

#include "common/base/text.h"

namespace archd::impl {
namespace {

constexpr size_t kNone = std::string_view::npos;

}  // namespace

bool SourceReader::NextDirective(std::string& directive) {
  while (SkipSpace()) {
    if (text_[at_] == '#') return !NextToken(directive).empty();
    saw_code_ = true;
    ReadLine(nullptr);
  }
  return false;
}

std::string_view SourceReader::NextToken(std::string& directive) {
  if (!SkipSpace()) return {};
  const size_t start = at_;
  const char c = text_[at_];
  if (c == '#') {
    ++at_;
    directive.clear();
    ReadLine(&directive);
    return text_.substr(start, 1);
  }
  if (c == '"' || (c == '\'' && !InNumber())) {
    SkipLiteral(c);
  } else {
    std::string_view rest = text_.substr(at_);
    at_ += std::max<size_t>(ConsumeWhile(rest, IsIdentifierChar).size(), 1);
  }
  return text_.substr(start, at_ - start);
}

// False at the end of the text.
bool SourceReader::SkipSpace() {
  while (at_ < text_.size()) {
    if (IsBlank(text_[at_]) || text_[at_] == '\n') {
      ++at_;
    } else if (!SkipSplice() && !SkipComment()) {
      return true;
    }
  }
  return false;
}

bool SourceReader::SkipSplice() {
  if (text_[at_] != '\\') return false;
  size_t end = at_ + 1;
  while (end < text_.size() && IsBlank(text_[end])) ++end;
  if (end == text_.size() || text_[end] != '\n') return false;
  at_ = end + 1;
  return true;
}

bool SourceReader::SkipComment() {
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

void SourceReader::SkipPast(std::string_view end, size_t from) {
  const size_t found = text_.find(end, from);
  at_ = found == kNone ? text_.size() : found + end.size();
}

// An unclosed literal, such as an apostrophe under #if 0, ends with its line.
void SourceReader::SkipLiteral(char close) {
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
bool SourceReader::InNumber() const {
  size_t start = at_;
  while (start > 0 && at_ - start < 64 && IsIdentifierChar(text_[start - 1])) --start;
  return start < at_ && (IsDigit(text_[start]) || (start > 0 && text_[start - 1] == '\''));
}

// Moves past the end of the logical line.
void SourceReader::ReadLine(std::string* line) {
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

}  // namespace archd::impl
