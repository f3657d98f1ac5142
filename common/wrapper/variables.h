// The environment variables that can change what a compiler writes: those that nvcc, its stages,
// GCC or Clang were seen to ask for.
#pragma once

#include <array>

#include "common/base/text.h"

namespace archd::impl {

// Each is a list of folders with headers.
inline constexpr std::array kIncludePathVariables = {"CPATH", "C_INCLUDE_PATH",
                                                     "CPLUS_INCLUDE_PATH"};

// Those of `environment`, sorted.
Strings CompilerVariables(const Strings& environment);
// The same for cicc or ptxas alone: without what nvcc has made into arguments, and the
// preprocessor's.
Strings StageVariables(const Strings& environment);

}  // namespace archd::impl
