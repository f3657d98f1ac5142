#include "server/toolkit/workers.h"

#include <sys/socket.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>

#include "common/base/locations.h"
#include "common/base/process.h"
#include "common/base/socket.h"
#include "server/toolkit/assembler.h"
#include "server/toolkit/sandboxed_executor.h"

namespace archd::impl {
namespace {

constexpr Seconds kStartTime(120);

WorkerReport DescribeDeath(const std::optional<std::string>& frame) {
  if (!frame)
    return {.failure = {Code::kInternal, "the worker's fork server was killed"}, .killed = true};
  const auto exit = Decode<JobExit>(*frame);
  const int status = static_cast<int>(exit.status);
  if (!exit.broken_limit.empty())
    return {.failure = {Code::kLimit, "the compile passed " + exit.broken_limit}};
  if (WIFSIGNALED(status) && WTERMSIG(status) == SIGXFSZ) {
    return {.failure = {Code::kLimit, "the compile passed its limit on the size of a file"}};
  }
  return {.failure = {Code::kInternal, "the compiler " + DescribeStatus(status)},
          .killed = WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL};
}

}  // namespace

Workers::~Workers() { Retire(); }

void Workers::Retire() {
  control_ = Fd();
  if (process_ != 0) Wait(std::exchange(process_, 0));
}

void Workers::EnsureStarted() {
  static std::atomic<uint64_t> generations = 0;
  if (stopped_) Fail(Code::kUnavailable, "the daemon is stopping");
  if (control_ && !IsReadable(control_)) return;
  Retire();
  auto [ours, theirs] = SocketPair();
  // Nothing that the daemon was started with may reach a compile. TMPDIR is relative, so that it
  // follows each job into its folder.
  MakeFolders(setup_.folder + "/tmp");
  process_ = Spawn({.arguments = {InstallPrefix() + "/libexec/archd-worker"},
                    .environment = Strings{"TMPDIR=tmp", kMallocTunables},
                    .folder = setup_.folder,
                    .descriptors = {{3, theirs.get()}}});
  theirs = Fd();
  SendFrame(ours, Encode(setup_));
  const auto frame = ReceiveFrame(ours, Clock::now() + kStartTime);
  if (!frame)
    Fail(Code::kUnsupported, "its worker {}", DescribeStatus(Wait(std::exchange(process_, 0))));
  hello_ = Decode<WorkerHello>(*frame);
  if (hello_.failure) throw Error(Code::kUnsupported, hello_.failure.message);
  control_ = std::move(ours);
  generation_ = ++generations;
}

WorkerHello Workers::Hello() {
  const std::lock_guard lock(mutex_);
  EnsureStarted();
  return hello_;
}

uint64_t Workers::Generation() {
  const std::lock_guard lock(mutex_);
  EnsureStarted();
  return generation_;
}

void Workers::Stop() {
  const std::lock_guard lock(mutex_);
  stopped_ = true;
  Retire();
}

WorkerReport Workers::Run(const WorkerJob& job, const std::stop_token& stop, ActionCache* cache,
                          Deadline deadline) {
  auto [data, their_data] = SocketPair();
  auto [status, their_status] = SocketPair();
  {
    const std::lock_guard lock(mutex_);
    EnsureStarted();
    SendDescriptor(control_, their_data);
    SendDescriptor(control_, their_status);
  }
  their_data = Fd();
  their_status = Fd();
  // The fork server kills a job whose status socket is shut.
  const std::stop_callback on_stop(stop, [socket = status.get()] { shutdown(socket, SHUT_RDWR); });
  deadline = std::min(deadline, Clock::now() + Seconds(setup_.limits.seconds));
  SandboxedExecutor executor(*this, job.idle_priority, deadline);
  try {
    SendFrame(data, Encode(job), deadline);
    while (const auto frame = ReceiveFrame(data, deadline)) {
      auto report = Decode<WorkerReport>(*frame);
      report.peak_bytes += executor.peak_bytes();
      if (!report.wants_cubin || job.step == WorkerJob::Step::kRunTool) return report;
      const ToolAction ptxas = PtxasAction(setup_.layout.ptxas, ptxas_, job);
      SendFrame(data, Encode(Assemble(ptxas, report.ptx, executor, cache, stop)), deadline);
    }
    if (stop.stop_requested()) Fail(Code::kUnavailable, "the job made way for another");
    return DescribeDeath(ReceiveFrame(status, deadline));
  } catch (const SandboxedExecutor::JobFailed& error) {
    return {.failure = Failure::From(error), .killed = error.killed};
  } catch (const Error& error) {
    if (error.code() != Code::kDeadline) throw;
    return {
        .failure = {Code::kLimit, Format("the compile passed its time limit of {} s (--job-time)",
                                         setup_.limits.seconds)}};
  }
}

}  // namespace archd::impl
