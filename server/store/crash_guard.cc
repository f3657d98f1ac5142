#include "server/store/crash_guard.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "server/store/disk.h"

namespace archd::impl {
namespace {

constexpr auto kYoung = std::chrono::minutes(10);

// The file's length is the count, so that a full disk can keep it too.
int count_fd = -1;
off_t crashes = 0;
Clock::time_point started;
thread_local int scopes = 0;

bool InsideDatabase() {
  std::array<char, 16> thread_name{};
  prctl(PR_GET_NAME, thread_name.data());
  return scopes > 0 || std::string_view(thread_name.data()).starts_with("rocksdb:");
}

void OnCrash(int signal, siginfo_t* info, void* /*context*/) {
  const bool sent_by_another = info->si_code <= 0 && info->si_pid != getpid();
  const bool counts = !sent_by_another && InsideDatabase() && Clock::now() - started < kYoung;
  std::ignore = ftruncate(count_fd, counts ? crashes + 1 : 0);
  raise(signal);
}

}  // namespace

CrashGuard::CrashGuard(const std::string& count_file, const std::string& cache_folder)
    : file_(open(count_file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600)) {
  count_fd = file_.get();
  crashes = lseek(count_fd, 0, SEEK_END);
  started = Clock::now();
  if (crashes >= 2 && DiskWorks(cache_folder)) {
    Log(Level::kError, "store may be damaged; starting empty",
        {{"reason", "two crashes in a row"}});
    RemoveTree(cache_folder);
    crashes = 0;
    std::ignore = ftruncate(count_fd, 0);
  }
  struct sigaction action{};
  action.sa_sigaction = OnCrash;
  action.sa_flags = SA_SIGINFO | SA_RESETHAND | SA_NODEFER;
  for (const int signal : {SIGABRT, SIGSEGV, SIGBUS}) {
    struct sigaction present{};
    sigaction(signal, nullptr, &present);
    if (present.sa_handler == SIG_DFL)
      sigaction(signal, &action, nullptr);  // Sanitizers keep theirs.
  }
}

CrashGuard::Scope::Scope() { ++scopes; }

CrashGuard::Scope::~Scope() { --scopes; }

CrashGuard::~CrashGuard() { std::ignore = ftruncate(std::exchange(count_fd, -1), 0); }

}  // namespace archd::impl
