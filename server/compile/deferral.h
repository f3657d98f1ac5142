// Lets one precompiled header serve many values of a -D.
//
// NVRTC refuses a precompiled header if any -D differs, and tuners vary nothing else. So a macro is
// *deferred*: while the includes are read it is defined, as #ifdef expects, but to something whose
// expansion is an error; after them it gets its value. A header that depends on the value thus
// fails to precompile, and the macro is then left on the command line.
#pragma once

#include <set>

#include "common/base/text.h"

namespace archd::impl {

using MacroNames = std::set<std::string>;

// The macros of these canonical options that can be deferred.
MacroNames DeferrableMacros(const Strings& options);

// `options` with the deferred macros' values taken out.
Strings DeferredOptions(const Strings& options, const MacroNames& deferred);

// Directives for after the includes. The first fail if a header has undefined or redefined a
// deferred macro, and so decides its value; the second give each the value that `options` have.
std::string CheckDeferred(const MacroNames& deferred);
std::string DefineDeferred(const Strings& options, const MacroNames& deferred);

// The deferred macros that the log of a failed precompile blames.
MacroNames BlamedMacros(std::string_view log, const MacroNames& deferred);

}  // namespace archd::impl
