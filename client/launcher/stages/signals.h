// Ending cleanly when the build is interrupted.
#pragma once

#include <csignal>

#include "common/base/process.h"

namespace archd::impl::launcher {

// While one exists, a signal that would end the launcher waits until it has cleaned up.
class HeldSignals {
 public:
  HeldSignals();
  HeldSignals(const HeldSignals&) = delete;
  ~HeldSignals() { sigprocmask(SIG_SETMASK, &before_, nullptr); }

  // Returns when a child ends, or after `longest`. Throws kDeadline if the launcher is to end.
  void Wait(Millis longest) const;

  // Runs a command with the launcher's descriptors, and returns its exit status.
  int Run(Command command) const;

 private:
  sigset_t held_{};
  sigset_t before_{};
};

}  // namespace archd::impl::launcher
