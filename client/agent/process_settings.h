// The agent and its private daemons serve all of a user's processes, whichever started them.
#pragma once

namespace archd::impl {

// Undoes the nice value, scheduling class, CPU affinity and resource limits that this process has
// inherited, as far as it may. Call it before starting a thread.
void ResetProcessSettings();

}  // namespace archd::impl
