// Formatting and cutting of text.
#pragma once

#include <cstdint>
#include <cstring>
#include <format>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace archd::impl {

using Strings = std::vector<std::string>;

// std::format, compiled once in text.cc. In every file, it would take seconds to compile.
std::string FormatArgs(std::string_view format, std::format_args args);

template <class... Args>
std::string Format(std::format_string<Args...> format, Args&&... args) {
  return FormatArgs(format.get(), std::make_format_args(args...));
}

// The non-empty pieces of `text` between any of the `separators`.
std::vector<std::string_view> Split(std::string_view text, std::string_view separators);
std::string Join(std::span<const std::string> pieces, std::string_view separator);
// Like Join with commas, but ends in "and N more" after `limit` pieces.
std::string JoinSome(std::span<const std::string> pieces, size_t limit);
std::string_view Trim(std::string_view text);
std::string Lower(std::string_view text);
std::string Upper(std::string_view text);
std::string ReplaceAll(std::string_view text, std::string_view from, std::string_view to);
std::string Hex(std::string_view bytes);
// `text` with terminal control characters, other than newline and tab, spelt as \xNN.
std::string Printable(std::string_view text);

// For megabytes of text, where it is several times faster than string_view::contains.
inline bool ScanFor(std::string_view text, std::string_view part) {
  return part.empty() ||
         (!text.empty() && memmem(text.data(), text.size(), part.data(), part.size()) != nullptr);
}
// Whether `word` is in a list that has a space between its words.
bool IsOneOf(std::string_view word, std::string_view list);
inline bool IsDigit(char c) { return c >= '0' && c <= '9'; }
inline bool IsIdentifierChar(char c) {
  return IsDigit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$';
}
// Removes `prefix` from `text` if it is there.
inline bool Consume(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}
// Removes the leading characters of `text` that satisfy `test`, and returns them.
std::string_view ConsumeWhile(std::string_view& text, bool (*test)(char));

// A whole string of decimal digits.
std::optional<uint64_t> ParseNumber(std::string_view text);
// "20G", "512 MiB", "4096": powers of 1024. Throws kInvalid.
uint64_t ParseSize(std::string_view text);
// "90s", "15m", "12h", "30d", or plain seconds. Throws kInvalid.
uint64_t ParseSeconds(std::string_view text);
std::string FormatSize(uint64_t bytes);
// "2027-01-02 15:04:05 UTC".
std::string FormatTime(uint64_t unix_seconds);

// For C: a pointer to each, and then null.
std::vector<const char*> CStrings(const Strings& strings);

template <class T>
void Append(std::vector<T>& to, const std::vector<T>& more) {
  to.insert(to.end(), more.begin(), more.end());
}

}  // namespace archd::impl
