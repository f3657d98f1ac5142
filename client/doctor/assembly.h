// What the farm can do for a fatbin: assemble the PTX that the driver would compile.
#pragma once

#include "client/core/request.h"
#include "client/doctor/verdict.h"

namespace archd::impl {

// `units` are those that `fatbin` was linked from, if any. Empty if the device has a cubin, if no
// PTX fits it, or if the environment tells the driver how to treat PTX. The request holds views of
// the entries.
std::optional<Request> AssemblyFor(const Fatbin& fatbin, const std::vector<Fatbin>& units,
                                   const Host& host);

}  // namespace archd::impl
