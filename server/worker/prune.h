// Edits PTX between the front end and ptxas, without touching an instruction.
#pragma once

#include <unordered_set>

#include "common/base/text.h"

namespace archd::impl {

// Drops variables of CCCL, CUTLASS and cooperative groups that nothing refers to. NVRTC keeps about
// a thousand in a CUB kernel, and the driver pays for each at every load.
//
// A variable outside those libraries' namespaces always stays, since the host may look it up. So do
// those in `keep`, and one inside them whose unqualified name is in `declared_by_user`.
std::string PruneLibraryVariables(std::string_view ptx, const Strings& keep,
                                  const std::unordered_set<std::string>& declared_by_user);

// The names that declarations of the form "__device__ ... name" in `text` may introduce.
Strings DeviceVariableNames(std::string_view text);

}  // namespace archd::impl
