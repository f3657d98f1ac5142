// The options that nvcc passes on to gcc or clang.
#pragma once

#include "client/launcher/call/arguments.h"

namespace archd::impl::launcher {

// Adds them to `arguments`. Throws Uncached for one whose effect a hit could not repeat.
void ReadHostOptions(const Strings& words, Arguments& arguments);

// The same for the words that a wrapper added, which the key covers by other means.
void ReadWrapperOptions(const Strings& words, Arguments& arguments);

}  // namespace archd::impl::launcher
