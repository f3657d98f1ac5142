// Confines a process with Landlock and seccomp. Neither needs a privilege or a namespace.
#pragma once

#include "common/base/text.h"

namespace archd::impl {

// Why this kernel cannot sandbox; empty if it can.
std::string SandboxProblem();

class Sandbox {
 public:
  // Compiles the system call filter, so that each job only has to load it. Throws kInternal.
  Sandbox();

  // From now on this process and its children can read and run only `readable` and the system's
  // programs, write only in `writable`, and reach no network or other process. Throws kInternal.
  void Enter(const Strings& readable, const std::string& writable) const;

  // The system's part of what every job can read.
  static Strings SystemPaths();

 private:
  std::string filter_;
};

}  // namespace archd::impl
