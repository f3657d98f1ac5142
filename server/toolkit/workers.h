// The daemon's handle on one toolkit's fork server.
#pragma once

#include <mutex>
#include <stop_token>

#include "common/action/action_cache.h"
#include "common/base/clock.h"
#include "common/base/files.h"
#include "server/worker/job.h"

namespace archd::impl {

// Starts the fork server when first needed, and again if it dies. Thread-safe.
class Workers {
 public:
  // `ptxas` is the digest of that program.
  explicit Workers(WorkerSetup setup, Digest ptxas = {})
      : setup_(std::move(setup)), ptxas_(ptxas) {}
  ~Workers();

  // Throws kUnsupported if the toolkit's libraries do not load.
  WorkerHello Hello();
  // Runs the job in a new process. A crash or a broken limit is a failure in the report.
  // `stop` kills the process, and the call then throws kUnavailable. `cache` is for ptxas.
  WorkerReport Run(const WorkerJob& job, const std::stop_token& stop = {},
                   ActionCache* cache = nullptr, Deadline deadline = kNever);
  // Identifies the running fork server among all; precompiled headers die with it.
  uint64_t Generation();
  // Kills running jobs and refuses new ones.
  void Stop();

 private:
  void EnsureStarted();
  void Retire();

  const WorkerSetup setup_;
  const Digest ptxas_;
  std::mutex mutex_;
  Fd control_;
  pid_t process_ = 0;
  uint64_t generation_ = 0;
  bool stopped_ = false;
  WorkerHello hello_;
};

}  // namespace archd::impl
