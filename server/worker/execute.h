// Carries out one job, in the process that was forked for it.
#pragma once

#include "server/worker/sandbox.h"
#include "server/worker/tools.h"

namespace archd::impl {

// What the fork server prepares once, and every job inherits.
struct WorkerContext {
  explicit WorkerContext(WorkerSetup worker_setup);

  WorkerSetup setup;
  SharedLibrary nvfatbin;
  std::optional<Nvrtc> nvrtc;
  std::optional<Sandbox> sandbox;
};

// Confines this process for good, then runs the job.
WorkerReport Execute(const WorkerContext& context, const Fd& daemon, const WorkerJob& job);

}  // namespace archd::impl
