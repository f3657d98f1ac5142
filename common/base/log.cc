#include "common/base/log.h"

#include <unistd.h>

#include <array>
#include <atomic>
#include <nlohmann/json.hpp>

#include "common/base/process.h"

namespace archd::impl {
namespace {

constexpr std::array<std::string_view, 5> kLevelNames = {"debug", "info", "warn", "error", "off"};

std::atomic<Level> default_level = Level::kOff;

}  // namespace

void SetDefaultLogLevel(Level level) { default_level = level; }

bool Logs(Level level) {
  static const std::optional<Level> chosen = []() -> std::optional<Level> {
    const std::string name = Lower(Trim(GetEnv("ARCHD_LOG")));
    if (name.empty()) return std::nullopt;
    for (size_t i = 0; i < kLevelNames.size(); ++i) {
      if (name.starts_with(kLevelNames[i])) return static_cast<Level>(i);
    }
    return Level::kInfo;
  }();
  return level >= chosen.value_or(default_level);
}

void Log(Level level, const char* event, const LogFields& fields) {
  if (Logs(level)) WriteAll(STDERR_FILENO, LogLine(level, event, fields, UnixMillis()));
}

std::string LogLine(Level level, const char* event, const LogFields& fields, uint64_t unix_ms) {
  nlohmann::ordered_json line;
  line["time_ms"] = unix_ms;
  line["level"] = kLevelNames[static_cast<size_t>(level)];
  line["event"] = event;
  for (const auto& field : fields) {
    std::visit([&](const auto& value) { line[field.first] = value; }, field.second);
  }
  return line.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace) + "\n";
}

}  // namespace archd::impl
