// Structured logging to standard error: one JSON object a line.
#pragma once

#include <variant>

#include "common/base/text.h"

namespace archd::impl {

enum class Level { kDebug, kInfo, kWarn, kError, kOff };

// ARCHD_LOG wins over this. Without either, nothing is logged.
void SetDefaultLogLevel(Level level);
bool Logs(Level level);

using LogFields = std::vector<std::pair<const char*, std::variant<std::string, uint64_t>>>;
void Log(Level level, const char* event, const LogFields& fields);
// The line that Log would write for something that happened at `unix_ms`.
std::string LogLine(Level level, const char* event, const LogFields& fields, uint64_t unix_ms);

}  // namespace archd::impl
