#include "server/store/crash_guard.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include "common/base/clock.h"
#include "common/base/log.h"

namespace archd::impl {
namespace {

constexpr auto kYoung = std::chrono::minutes(10);

// The file's length is the count, so that a full disk can keep it too.
int count_fd = -1;
off_t crashes = 0;
Clock::time_point started;

void OnCrash(int signal) {
  std::ignore = ftruncate(count_fd, Clock::now() - started < kYoung ? crashes + 1 : 0);
  raise(signal);
}

}  // namespace

CrashGuard::CrashGuard(const std::string& count_file, const std::string& cache_folder)
    : file_(open(count_file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600)) {
  count_fd = file_.get();
  crashes = lseek(count_fd, 0, SEEK_END);
  started = Clock::now();
  if (crashes >= 2) {
    Log(Level::kError, "store may be damaged; starting empty",
        {{"reason", "two crashes in a row"}});
    RemoveTree(cache_folder);
    crashes = 0;
    std::ignore = ftruncate(count_fd, 0);
  }
  struct sigaction action{};
  action.sa_handler = OnCrash;
  action.sa_flags = SA_RESETHAND | SA_NODEFER;
  for (const int signal : {SIGABRT, SIGSEGV, SIGBUS}) {
    struct sigaction present{};
    sigaction(signal, nullptr, &present);
    if (present.sa_handler == SIG_DFL)
      sigaction(signal, &action, nullptr);  // Sanitizers keep theirs.
  }
}

CrashGuard::~CrashGuard() { std::ignore = ftruncate(std::exchange(count_fd, -1), 0); }

}  // namespace archd::impl
