// Compiler options, taken in nvcc's or NVRTC's spelling and given to whichever compiler runs.
// The table in option_table.cc decides everything; docs/options.md is its description.
#pragma once

#include "common/model/action.h"

namespace archd::impl {

struct ParsedOptions {
  Strings include_folders;  // In search order.
  Strings canonical;        // The rest, each "--long-name" or "--long-name=value", in order.
  Strings host_options;     // Dropped ones that define macros (implicit_macros.h).
  bool unlinked = false;    // -dc was among them.
};
// Throws kInvalid for a malformed or refused option. One that the table lacks is kept, after
// kUnlistedOption.
ParsedOptions ParseOptions(const Strings& arguments);
// Throws kInvalid if one of these canonical options is not from the table.
void RequireListed(const Strings& canonical);
// The -I option for a folder whose name may hold commas.
std::string IncludeOption(std::string_view folder);

inline constexpr std::string_view kDefineOption = "--define-macro=";
inline constexpr std::string_view kUndefineOption = "--undefine-macro=";
inline constexpr std::string_view kPreIncludeOption = "--pre-include=";
inline constexpr std::string_view kRelocatableOption = "--relocatable-device-code=true";
inline constexpr std::string_view kUnlistedOption = "--unlisted=";
inline constexpr std::string_view kHostOption = "--host-option=";
inline constexpr std::string_view kSourceDateOption = "--source-date-epoch=";
inline constexpr const char* kSourceDateVariable = "SOURCE_DATE_EPOCH";
inline constexpr std::string_view kLtoOption = "--dlink-time-opt";

}  // namespace archd::impl
