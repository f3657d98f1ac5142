// Compiler options, taken in nvcc's or NVRTC's spelling and given to whichever compiler runs.
// The table in options.cc decides everything; docs/options.md is its description.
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

// Canonical options, sorted by the tool that takes them.
struct Recipe {
  Strings macros;  // Canonical -D and -U, in order.
  Strings pre_includes;
  Strings nvrtc;
  Strings nvcc;
  Strings ptxas;        // What the front-end options imply for a separate ptxas.
  Strings ptxas_extra;  // From -Xptxas.
  Compiler forced = Compiler::kAuto;
  std::string forced_by;
  bool debug = false;
  bool quiet = false;
  bool verbose_ptxas = false;
  bool relocatable = false;
  bool lto = false;
};
// Throws kInvalid if the options force another compiler than `asked`, or both.
Recipe MakeRecipe(const Strings& canonical, Compiler asked);

// The table as Markdown.
std::string DescribeOptions();

}  // namespace archd::impl
