// The agent: relays the calls of one user's processes to their daemons. See core/relay.h.
#pragma once

namespace archd::impl {

// Detaches, serves the connection on descriptor 3 and then any others, and exits when idle.
[[noreturn]] void RunAgent();

}  // namespace archd::impl
