// Compiler options, taken in nvcc's or NVRTC's spelling and given to whichever compiler runs.
// The table in option_table.cc decides everything; docs/options.md is its description.
#pragma once

#include "common/model/action.h"

namespace archd::impl {

struct ParsedOptions {
  Strings include_folders;  // In search order.
  Strings canonical;        // The rest, each "--long-name" or "--long-name=value", in order.
};
// Throws kInvalid for an unknown, malformed or refused option.
ParsedOptions ParseOptions(const Strings& arguments);

inline constexpr std::string_view kDefineOption = "--define-macro=";
inline constexpr std::string_view kUndefineOption = "--undefine-macro=";
inline constexpr std::string_view kPreIncludeOption = "--pre-include=";
inline constexpr std::string_view kRelocatableOption = "--relocatable-device-code=true";
inline constexpr std::string_view kLtoOption = "--dlink-time-opt";

}  // namespace archd::impl
