// archd-worker: the fork server of one toolkit. See job.h for its protocol, on descriptor 3.
#include <poll.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "common/base/socket.h"
#include "server/worker/execute.h"
#include "server/worker/heap.h"
#include "server/worker/prefault.h"

namespace archd::impl {
namespace {

constexpr Millis kCensusInterval(250);
constexpr Millis kSpareLife = Seconds(60);
constexpr uint64_t kMaxProcesses = 32;

// Memory that the fork server shares with one child, which leaves a number there.
using Note = std::shared_ptr<size_t>;
constexpr size_t kNoCompile = SIZE_MAX;

Note NewNote() {
  void* page =
      mmap(nullptr, sizeof(size_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) return std::make_shared<size_t>();
  return {static_cast<size_t*>(page), [](size_t* note) { munmap(note, sizeof *note); }};
}

struct Child {
  Fd status;  // Invalid once the daemon has lost interest.
  std::string broken_limit;
  Note heap_used;
};

struct Usage {
  uint64_t processes = 0;
  uint64_t bytes = 0;
};

// By process group. Resource limits cannot do this: they count a process or a user, not a job.
std::map<pid_t, Usage> TakeCensus() {
  constexpr size_t kGroupField = 2;  // Counted from after the program's name.
  constexpr size_t kResidentField = 21;
  std::map<pid_t, Usage> groups;
  for (const std::string& name : ListFolder("/proc")) {
    const std::string line =
        IsDigit(name[0]) ? TryReadFile("/proc/" + name + "/stat").value_or("") : "";
    const auto fields = Split(std::string_view(line).substr(line.rfind(')') + 1), " ");
    if (fields.size() <= kResidentField) continue;
    Usage& usage = groups[static_cast<pid_t>(ParseNumber(fields[kGroupField]).value_or(0))];
    ++usage.processes;
    usage.bytes += ParseNumber(fields[kResidentField]).value_or(0) * getpagesize();
  }
  return groups;
}

// What a spare child does until it is handed a job's socket. Invalid if none comes.
Fd AwaitJob(const Fd& fork_server, size_t heap_bytes) {
  const auto wanted = [&] { return IsReadable(fork_server); };
  Prefault(wanted);
  PrefaultHeap(heap_bytes, wanted);
  return ReceiveLastDescriptor(fork_server, Clock::now() + kSpareLife);
}

class ForkServer {
 public:
  ForkServer(const Fd& control, const WorkerContext& context)
      : control_(control), context_(context) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &signals, nullptr);
    signals_ = Fd(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
  }

  // Returns when the daemon is gone, with every job killed.
  void Serve() {
    Deadline census = Clock::now();
    bool wants_spare = false;
    while (true) {
      std::vector<pollfd> waiting = {{control_.get(), POLLIN, 0}, {signals_.get(), POLLIN, 0}};
      for (const auto& [pid, child] : children_) waiting.push_back({child.status.get(), POLLIN, 0});
      if (children_.empty()) census = kNever;
      if (children_.empty() && std::exchange(wants_spare, false) && spare_ == 0) PrepareSpare();
      poll(waiting.data(), waiting.size(), MillisUntil(census));
      size_t index = 2;
      for (auto& [pid, child] : children_) {
        if (waiting[index++].revents == 0) continue;
        kill(-pid, SIGKILL);
        child.status = Fd();
      }
      if (waiting[1].revents != 0) Reap();
      if (waiting[0].revents != 0 && !StartJob()) break;
      wants_spare = wants_spare || !children_.empty();
      if (Clock::now() >= census) Enforce();
      if (Clock::now() >= census || census == kNever) census = Clock::now() + kCensusInterval;
    }
    for (const auto& [pid, child] : children_) kill(-pid, SIGKILL);
  }

 private:
  bool StartJob() {
    const Fd data = ReceiveDescriptor(control_);
    Fd status = ReceiveDescriptor(control_);
    if (!data || !status) return false;
    if (spare_ == 0 || !SendDescriptor(spare_socket_, data)) {
      if (spare_ != 0) kill(spare_, SIGKILL);
      spare_ = Fork(data, false);
    }
    if (spare_ != 0)
      children_[std::exchange(spare_, 0)] = {std::move(status), "", std::move(spare_note_)};
    return true;
  }

  // Half of a small compile is page faults in a new process. After the last job, a spare child
  // takes them in advance, and waits a while for the next.
  void PrepareSpare() {
    auto [ours, theirs] = SocketPair();
    spare_ = Fork(theirs, true);
    spare_socket_ = std::move(ours);
  }

  // 0 if it fails.
  pid_t Fork(const Fd& socket, bool spare) {
    spare_note_ = NewNote();
    const pid_t pid = fork();
    if (pid > 0) setpgid(pid, pid);
    if (pid != 0) return std::max(pid, 0);
    setpgid(0, 0);
    // Only its own socket stays: the others lead to other users' jobs.
    for (auto& [other, child] : children_) child.heap_used = nullptr;
    close_range(3, socket.get() - 1, 0);
    close_range(socket.get() + 1, ~0U, 0);
    try {
      UseHugeHeap();
      const Fd data = spare ? AwaitJob(socket, heap_bytes_) : Fd(socket.get());
      const auto frame = data ? ReceiveFrame(data) : std::nullopt;
      if (!frame) _exit(0);
      const auto job = Decode<WorkerJob>(*frame);
      if (job.precompiled.empty()) DropHeap();
      const WorkerReport report = Execute(context_, data, job);
      *spare_note_ = job.step == WorkerJob::Step::kRunTool ? kNoCompile : HeapBytesUsed();
      SendFrame(data, Encode(report));
    } catch (const std::exception&) {
      _exit(1);
    }
    _exit(0);
  }

  void Reap() {
    for (signalfd_siginfo info{}; read(signals_.get(), &info, sizeof info) > 0;) {
    }
    // Until the leader is reaped, its id cannot be another's, so the group is killed first.
    for (siginfo_t info{};
         waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && info.si_pid != 0; info = {}) {
      kill(-info.si_pid, SIGKILL);
      const auto status = static_cast<uint32_t>(Wait(info.si_pid));
      if (info.si_pid == spare_) spare_ = 0;
      if (auto node = children_.extract(info.si_pid)) {
        if (const size_t used = *node.mapped().heap_used; used != kNoCompile)
          heap_bytes_ = used / 4 * 5;
        SendFrame(node.mapped().status, Encode(JobExit{status, node.mapped().broken_limit}));
      }
    }
  }

  void Enforce() {
    const uint64_t max_bytes = context_.setup.limits.memory_bytes;
    std::map<pid_t, Usage> groups = TakeCensus();
    for (auto& [pid, child] : children_) {
      if (groups[pid].bytes > max_bytes) {
        child.broken_limit = Format("its memory limit of {} (--job-memory)", FormatSize(max_bytes));
      } else if (groups[pid].processes > kMaxProcesses) {
        child.broken_limit = Format("its limit of {} processes", kMaxProcesses);
      } else {
        continue;
      }
      kill(-pid, SIGKILL);
    }
  }

  const Fd& control_;
  const WorkerContext& context_;
  Fd signals_;
  std::map<pid_t, Child> children_;
  size_t heap_bytes_ = 0;  // What the next job will probably need.
  pid_t spare_ = 0;
  Note spare_note_;
  Fd spare_socket_;  // Closing it ends a spare that has no job.
};

int Main() {
  // Out of reach of a terminal's ^C, but in the daemon's session: the kernel shares cores equally
  // between sessions, whatever the priorities within them.
  setpgid(0, 0);
  const Fd control(3);
  const auto setup = ReceiveFrame(control);
  if (!setup) {
    WriteAll(STDERR_FILENO, "archd-worker is started by archd, not by hand\n");
    return 2;
  }
  WorkerHello hello;
  try {
    const WorkerContext context(Decode<WorkerSetup>(*setup));
    if (context.nvrtc) {
      hello.nvrtc_version = context.nvrtc->version();
      hello.nvrtc_architectures = context.nvrtc->Architectures();
    }
    SendFrame(control, Encode(hello));
    ForkServer(control, context).Serve();
  } catch (const std::exception& error) {
    hello.failure = Failure::From(error);
    SendFrame(control, Encode(hello));
  }
  return 0;
}

}  // namespace
}  // namespace archd::impl

int main() { _exit(archd::impl::Main()); }
