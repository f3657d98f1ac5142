#include "common/action/executor.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "common/base/locations.h"
#include "common/base/process.h"
#include "common/trace/tracer.h"

namespace archd::impl {
namespace {

constexpr int kTraceFd = 3;
constexpr int kTracerFd = 4;  // LD_PRELOAD cannot name a path with a space or colon.

// The child is reaped only when `stop` can no longer signal it, so its id is never another's.
int WaitOrStop(pid_t child, const std::stop_token& stop) {
  {
    const std::stop_callback on_stop(stop, [child] { kill(child, SIGTERM); });
    siginfo_t info{};
    while (waitid(P_PID, child, &info, WEXITED | WNOWAIT) != 0 && errno == EINTR) {
    }
  }
  return Wait(child);
}

}  // namespace

LocalExecutor::LocalExecutor(std::function<Fd()> new_file) : new_file_(std::move(new_file)) {
  const std::string path = Format("{}/lib/archd/{}", InstallPrefix(), kTracerLibrary);
  tracer_ = Fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!tracer_) FailErrno(Code::kInternal, "cannot open {}", path);
}

ToolRun LocalExecutor::Run(const ToolAction& action, const std::stop_token& stop) {
  Strings environment = action.environment;
  SetVariable(environment, "LD_PRELOAD",
              Format("{} /proc/self/fd/{}", GetVariable(environment, "LD_PRELOAD"), kTracerFd));
  SetVariable(environment, kTraceVariable, Format("/proc/self/fd/{}", kTraceFd));
  const Fd out = new_file_();
  const Fd err = new_file_();
  const Fd trace = new_file_();
  const auto start = Clock::now();
  const int status = WaitOrStop(Spawn({.arguments = action.words,
                                       .environment = std::move(environment),
                                       .folder = action.folder,
                                       .descriptors = {{STDOUT_FILENO, out.get()},
                                                       {STDERR_FILENO, err.get()},
                                                       {kTraceFd, trace.get()},
                                                       {kTracerFd, tracer_.get()}}}),
                                stop);
  if (stop.stop_requested()) Fail(Code::kUnavailable, "{} was stopped", action.words[0]);
  return {static_cast<uint32_t>(status),
          {ReadFromStart(out), ReadFromStart(err)},
          ReadFromStart(trace),
          MillisSince(start)};
}

}  // namespace archd::impl
