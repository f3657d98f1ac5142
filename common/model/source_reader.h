// Cuts source text into directives or tokens, without preprocessing it.
#pragma once

#include <string>

namespace archd::impl {

inline bool IsBlank(char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\f' || c == '\v'; }

// Passes over comments and line splices. The text must outlive it.
class SourceReader {
 public:
  explicit SourceReader(std::string_view text) : text_(text) {}

  // Advances to the next directive, which `directive` gets without its "#".
  bool NextDirective(std::string& directive);
  // A word, a number, a literal or one other character; empty at the end. For a directive it is
  // "#", and `directive` gets the rest.
  std::string_view NextToken(std::string& directive);

  size_t offset() const { return at_; }
  // Whether NextDirective has passed anything but directives.
  bool saw_code() const { return saw_code_; }

 private:
  bool SkipSpace();
  bool SkipSplice();
  bool SkipComment();
  void SkipPast(std::string_view end, size_t from);
  void SkipLiteral(char close);
  bool InNumber() const;
  void ReadLine(std::string* line);

  std::string_view text_;
  size_t at_ = 0;
  bool saw_code_ = false;
};

}  // namespace archd::impl
