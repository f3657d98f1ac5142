// Edits PTX between the front end and ptxas, without touching an instruction.
#pragma once

#include <optional>

#include "server/worker/vocabulary.h"

namespace archd::impl {

// Drops variables of CCCL, CUTLASS and cooperative groups that nothing refers to; empty if there
// are none. NVRTC keeps about a thousand in a CUB kernel, and the driver pays for each at every
// load.
//
// A variable outside those libraries' namespaces always stays, since the host may look it up. So do
// those in `keep`, and any whose name the user's `own` files can spell, and so might define.
std::optional<std::string> PruneLibraryVariables(std::string_view ptx, const Strings& keep,
                                                 const Vocabulary& own);

// Whether the line declares a variable that may be dropped if nothing refers to it.
bool IsLibraryVariable(std::string_view line);

}  // namespace archd::impl
