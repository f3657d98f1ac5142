// Starts the user's own daemon on demand.
#pragma once

#include "client/core/relay.h"

namespace archd::impl {

// Returns the socket that serves the caller, once it accepts connections. Throws with what the
// daemon said if it does not start.
std::string EnsurePrivateDaemon(const PrivateDaemon& wanted);

}  // namespace archd::impl
