// Gets cubins from the local cache or the farm, while a program waits.
#pragma once

#include "client/core/request.h"
#include "client/doctor/verdict.h"
#include "client/shim/program_image.h"

namespace archd::shim {

// A fatbin of one cubin, for a `request` that is about `image`. If the driver can compile it
// instead, a daemon that is away is not waited for. Thread-safe. Throws.
std::string FetchCubin(const impl::Request& request, const ProgramImage& image,
                       const impl::Host& host, bool driver_can);

}  // namespace archd::shim
