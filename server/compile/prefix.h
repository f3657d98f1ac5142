// Rewrites a job so that its leading includes can be precompiled once for many values of -D.
//
// NVRTC refuses a precompiled header if any -D differs, and tuners vary nothing else. So a macro is
// *deferred*: while the includes are read it is defined, as #ifdef expects, but to something whose
// expansion is an error; after them it gets its value. A header that depends on the value thus
// fails to precompile, and the macro is then left on the command line.
#pragma once

#include <set>

#include "server/worker/job.h"

namespace archd::impl {

using MacroNames = std::set<std::string>;

// The macros of these canonical options that can be deferred.
MacroNames DeferrableMacros(const Strings& options);

// `options` with the deferred macros' values taken out.
Strings DeferredOptions(const Strings& options, const MacroNames& deferred);

// Turn a plain NVRTC job into one that writes, or uses, the header of its first `size` bytes.
void MakePrecompileJob(Job& job, size_t size, const MacroNames& deferred);
void MakePrecompiledJob(Job& job, size_t size, const MacroNames& deferred);

// The deferred macros that the log of a failed precompile blames.
MacroNames BlamedMacros(std::string_view log, const MacroNames& deferred);

}  // namespace archd::impl
