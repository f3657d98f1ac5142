// Runs a tool on the daemon: as a job of a toolkit's workers, in their sandbox and within their
// limits.
#pragma once

#include <atomic>

#include "common/action/executor.h"
#include "server/toolkit/workers.h"

namespace archd::impl {

// An action must have a `folder`, which is all that the tool can write, with its `scratch` in it.
class SandboxedExecutor : public Executor {
 public:
  // The job around the tool failed, for example by passing a limit.
  struct JobFailed : Error {
    explicit JobFailed(const WorkerReport& report)
        : Error(report.failure.code, report.failure.message), killed(report.killed) {}
    bool killed;
  };

  explicit SandboxedExecutor(Workers& workers, bool idle_priority = false,
                             Deadline deadline = kNever)
      : workers_(workers), idle_priority_(idle_priority), deadline_(deadline) {}

  ToolRun Run(const ToolAction& action, const std::stop_token& stop) override {
    WorkerReport report = workers_.Run({.step = WorkerJob::Step::kRunTool,
                                        .folder = action.folder,
                                        .idle_priority = idle_priority_,
                                        .tool = action},
                                       stop, nullptr, deadline_);
    if (report.failure) throw JobFailed(report);
    peak_bytes_ = report.peak_bytes;
    return std::move(report.run);
  }

  // Of the last run.
  uint64_t peak_bytes() const { return peak_bytes_; }

 private:
  Workers& workers_;
  const bool idle_priority_;
  const Deadline deadline_;
  std::atomic<uint64_t> peak_bytes_ = 0;
};

}  // namespace archd::impl
