// Settings files.
#pragma once

#include <map>

#include "common/base/text.h"

namespace archd::impl {

// The top-level keys of a TOML file, each with its value, or the values of its array, as text.
// Throws kInvalid with the line, and never quotes the file, which may hold a token.
std::map<std::string, Strings> ReadSettings(const std::string& path);

// `text` as a TOML string.
std::string TomlString(const std::string& text);

}  // namespace archd::impl
