// The two ways in which nvcc's text is cut into words. Both throw Uncached where in doubt.
#pragma once

#include "common/base/text.h"

namespace archd::impl::launcher {

// Of an options file or NVCC_APPEND_FLAGS: double quotes group, and a backslash escapes.
Strings SplitFlags(std::string_view text);

// What the shell would make of a simple command, if it has nothing to expand.
Strings SplitCommand(std::string_view text);

}  // namespace archd::impl::launcher
