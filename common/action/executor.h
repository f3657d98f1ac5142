// Runs tools. LocalExecutor does so here, and SandboxedExecutor (server/toolkit) on the daemon.
#pragma once

#include <functional>
#include <stop_token>

#include "common/action/tool_action.h"
#include "common/base/files.h"

namespace archd::impl {

// Thread-safe. tests/e2e/executor_test.cc holds every executor to this contract.
class Executor {
 public:
  virtual ~Executor() = default;
  // Runs the tool under the tracer. A tool that fails or is killed is no error: its status says so.
  // Throws kInternal if the tool does not start, and kUnavailable once `stop` has ended it.
  virtual ToolRun Run(const ToolAction& action, const std::stop_token& stop) = 0;
};

// Starts the tool as a child of this process.
class LocalExecutor : public Executor {
 public:
  // `new_file` makes the files for messages and traces. Throws kInternal if there is no tracer.
  explicit LocalExecutor(std::function<Fd()> new_file = MemoryFile);
  ToolRun Run(const ToolAction& action, const std::stop_token& stop) override;

 private:
  const std::function<Fd()> new_file_;
  Fd tracer_;
};

}  // namespace archd::impl
