#include "common/base/text.h"

#include <array>
#include <charconv>
#include <ctime>
#include <initializer_list>

#include "common/base/error.h"

namespace archd::impl {
namespace {

struct Unit {
  std::string_view names;
  uint64_t factor;
};

std::optional<uint64_t> ParseQuantity(std::string_view text, std::initializer_list<Unit> units) {
  text = Trim(text);
  double value = 0;
  const auto [end, error] =
      std::from_chars(text.begin(), text.end(), value, std::chars_format::fixed);
  if (error != std::errc() || !(value >= 0 && value < 1e15)) return std::nullopt;
  const std::string suffix = Lower(Trim({end, text.end()}));
  if (suffix.empty()) return static_cast<uint64_t>(value);
  for (const Unit& unit : units) {
    const double scaled = value * static_cast<double>(unit.factor);
    for (const std::string_view name : Split(unit.names, " ")) {
      if (name == suffix && scaled < 1e18) return static_cast<uint64_t>(scaled);
    }
  }
  return std::nullopt;
}

}  // namespace

std::string FormatArgs(std::string_view format, std::format_args args) {
  return std::vformat(format, args);
}

std::vector<std::string_view> Split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const size_t end = separators.size() == 1 ? text.find(separators[0])  // memchr
                                              : text.find_first_of(separators);
    if (end != 0) pieces.push_back(text.substr(0, end));
    text.remove_prefix(end == std::string_view::npos ? text.size() : end + 1);
  }
  return pieces;
}

std::string Join(std::span<const std::string> pieces, std::string_view separator) {
  std::string text;
  for (const std::string& piece : pieces)
    text.append(&piece == pieces.data() ? "" : separator).append(piece);
  return text;
}

std::string JoinSome(std::span<const std::string> pieces, size_t limit) {
  if (pieces.size() <= limit) return Join(pieces, ", ");
  return Format("{} and {} more", Join(pieces.first(limit), ", "), pieces.size() - limit);
}

std::string_view Trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::string Lower(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

std::string Upper(std::string_view text) {
  std::string upper(text);
  for (char& c : upper) {
    if (c >= 'a' && c <= 'z') c = static_cast<char>(c - 'a' + 'A');
  }
  return upper;
}

std::string ReplaceAll(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t at = 0; (at = text.find(from)) != std::string_view::npos;) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

std::string Hex(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string hex(bytes.size() * 2, '0');
  for (size_t i = 0; i < bytes.size(); ++i) {
    hex[2 * i] = kDigits[static_cast<uint8_t>(bytes[i]) >> 4];
    hex[2 * i + 1] = kDigits[bytes[i] & 15];
  }
  return hex;
}

std::string Printable(std::string_view text) {
  std::string result;
  for (const char c : text) {
    const bool control = (static_cast<uint8_t>(c) < ' ' || c == 0x7f) && c != '\n' && c != '\t';
    if (!control) {
      result += c;
    } else if (c != '\r') {
      result += Format("\\x{:02x}", static_cast<unsigned>(c));
    }
  }
  return result;
}

bool IsOneOf(std::string_view word, std::string_view list) {
  while (!list.empty()) {
    const std::string_view first = list.substr(0, list.find(' '));
    if (first == word) return true;
    list.remove_prefix(std::min(first.size() + 1, list.size()));
  }
  return false;
}

std::string_view ConsumeWhile(std::string_view& text, bool (*test)(char)) {
  size_t size = 0;
  while (size < text.size() && test(text[size])) ++size;
  const std::string_view taken = text.substr(0, size);
  text.remove_prefix(size);
  return taken;
}

std::vector<const char*> CStrings(const Strings& strings) {
  std::vector<const char*> pointers;
  for (const std::string& string : strings) pointers.push_back(string.c_str());
  pointers.push_back(nullptr);
  return pointers;
}

std::optional<uint64_t> ParseNumber(std::string_view text) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return value;
}

uint64_t ParseSize(std::string_view text) {
  const auto size = ParseQuantity(text, {{"b", 1},
                                         {"k kb kib", 1ULL << 10},
                                         {"m mb mib", 1ULL << 20},
                                         {"g gb gib", 1ULL << 30},
                                         {"t tb tib", 1ULL << 40}});
  if (!size) Fail(Code::kInvalid, "'{}' is not a size; write it like 512M or 20G", text);
  return *size;
}

uint64_t ParseSeconds(std::string_view text) {
  const auto seconds = ParseQuantity(text, {{"s", 1}, {"m min", 60}, {"h", 3600}, {"d", 86400}});
  if (!seconds || *seconds > uint64_t{100} * 365 * 86400) {
    Fail(Code::kInvalid, "'{}' is not a duration; write it like 90s, 15m, 12h or 30d", text);
  }
  return *seconds;
}

std::string FormatSize(uint64_t bytes) {
  if (bytes < 1024) return Format("{} bytes", bytes);
  double value = static_cast<double>(bytes) / 1024;
  std::string_view units = "KMGTPE";
  while (value >= 1024) {
    value /= 1024;
    units.remove_prefix(1);
  }
  return Format("{:.4g} {}iB", value, units[0]);
}

std::string FormatTime(uint64_t unix_seconds) {
  const auto seconds = static_cast<time_t>(unix_seconds);
  std::tm parts{};
  std::array<char, 64> text{};
  gmtime_r(&seconds, &parts);
  return {text.data(), strftime(text.data(), text.size(), "%F %T UTC", &parts)};
}

}  // namespace archd::impl
