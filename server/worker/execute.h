// Carries out one job, in the process that was forked for it.
#pragma once

#include "server/worker/sandbox.h"
#include "server/worker/tools.h"

namespace archd::impl {

// What the fork server prepares once, and every job inherits.
struct Workshop {
  explicit Workshop(WorkerSetup worker_setup);

  WorkerSetup setup;
  SharedLibrary nvfatbin;
  std::optional<Nvrtc> nvrtc;
  std::optional<Sandbox> sandbox;
};

// Confines this process for good, then runs the job.
Report Execute(const Workshop& workshop, const Job& job);

}  // namespace archd::impl
