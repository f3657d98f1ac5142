// Starts the user's own daemon on demand.
#pragma once

namespace archd::impl {

// Returns once it accepts connections. Throws with what the daemon said if it does not start.
void EnsurePrivateDaemon();

}  // namespace archd::impl
