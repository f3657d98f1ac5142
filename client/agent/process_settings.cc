#include "client/agent/process_settings.h"

#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "common/base/process.h"

namespace archd::impl {
namespace {

constexpr rlim_t kUsualStackBytes = 8 << 20;  // Also the size of each thread's stack.

// Only a privileged process can raise the hard limit.
void SetLimit(int resource, rlim_t wanted) {
  rlimit limit{wanted, RLIM_INFINITY};
  if (setrlimit(resource, &limit) == 0 || getrlimit(resource, &limit) != 0) return;
  limit.rlim_cur = std::min(wanted, limit.rlim_max);
  setrlimit(resource, &limit);
}

}  // namespace

void ResetProcessSettings() {
  for (const int resource : {RLIMIT_AS, RLIMIT_CPU, RLIMIT_DATA, RLIMIT_FSIZE, RLIMIT_NPROC})
    SetLimit(resource, RLIM_INFINITY);
  SetLimit(RLIMIT_STACK, kUsualStackBytes);
  constexpr rlim_t kManyFiles = 1 << 19;
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_max < kManyFiles) {
    files.rlim_max = kManyFiles;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  RaiseFileLimit();

  const sched_param normal{};
  sched_setscheduler(0, SCHED_OTHER, &normal);
  // Without privilege, RLIMIT_NICE decides how near to 0 a process may return.
  const int inherited = getpriority(PRIO_PROCESS, 0);
  for (int nice = 0; setpriority(PRIO_PROCESS, 0, nice) != 0 && nice < inherited;) ++nice;
  constexpr int kOneProcess = 1;  // IOPRIO_WHO_PROCESS. Priority 0 follows the nice value.
  syscall(SYS_ioprio_set, kOneProcess, 0, 0);

  cpu_set_t all;  // The kernel cuts this down to the cgroup's CPUs.
  std::memset(&all, 0xff, sizeof all);
  sched_setaffinity(0, sizeof all, &all);
}

}  // namespace archd::impl
