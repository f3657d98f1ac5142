// Lets one precompiled header serve many values of a -D.
//
// NVRTC refuses a precompiled header if any -D differs, and tuners vary nothing else. So a macro is
// *late-bound*: while the includes are read it is defined, as #ifdef expects, but to something
// whose expansion is an error; after them it gets its value. A header that depends on the value
// thus fails to precompile, and the macro is then left on the command line.
#pragma once

#include <set>

#include "common/base/text.h"

namespace archd::impl {

using MacroNames = std::set<std::string>;

// The macros of these canonical options that can be late-bound.
MacroNames LateBindableMacros(const Strings& options);

// `options` with the late-bound macros' values taken out.
Strings WithoutLateValues(const Strings& options, const MacroNames& late_bound);

// Directives for after the includes. The first fail if a header has undefined or redefined a
// late-bound macro, and so decides its value; the second give each the value that `options` have.
std::string CheckLateMacros(const MacroNames& late_bound);
std::string DefineLateMacros(const Strings& options, const MacroNames& late_bound);

// The late-bound macros that the log of a failed precompile blames.
MacroNames BlamedMacros(std::string_view log, const MacroNames& late_bound);

}  // namespace archd::impl
