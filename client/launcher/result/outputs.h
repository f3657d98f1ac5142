// Where a call's files go.
#pragma once

#include "client/launcher/call/nvcc_call.h"

namespace archd::impl::launcher {

// Throws Uncached if an output is a device or link, or is the source: a compiler would write
// through it or refuse.
void RequirePlainOutputs(const NvccCall& call);

// Throws kInternal.
void WriteOutput(const std::string& path, std::string_view bytes);
// Returns the text if it belongs on standard output.
std::string WriteDepfile(const NvccCall& call, std::string_view dependencies);

}  // namespace archd::impl::launcher
