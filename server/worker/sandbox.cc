#include "server/worker/sandbox.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/landlock.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <memory>

#include "common/base/files.h"
#include "common/base/owned.h"

namespace archd::impl {
namespace {

// As of Landlock's version 6; the distributions' headers are older.
struct Ruleset {
  uint64_t files = 0;
  uint64_t network = 0;
  uint64_t scopes = 0;
};
constexpr uint64_t kRefer = 1 << 13;
constexpr uint64_t kTruncate = 1 << 14;
constexpr uint64_t kReadFile = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_EXECUTE;

// The calls that a compile may make with any arguments. They act on the process itself, on
// descriptors that it holds, or on paths, where Landlock decides. Every other call fails with
// ENOSYS, upon which libc tries an older one: so it does for clone3 and openat2, whose arguments a
// filter cannot read.
constexpr std::string_view kAllowedCalls =
    // Open files, pipes, and the socket that the job came by.
    "read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek close "
    "close_range dup dup2 dup3 pipe pipe2 fstat fstatfs getdents getdents64 ftruncate fsync "
    "fdatasync fadvise64 readahead flock sendfile copy_file_range splice sendto sendmsg recvfrom "
    "recvmsg shutdown "
    // Paths.
    "creat stat lstat newfstatat statx statfs access faccessat faccessat2 readlink readlinkat "
    "getcwd chdir fchdir mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2 link linkat "
    "umask "
    // Memory.
    "brk mmap mremap munmap mprotect msync mincore membarrier get_mempolicy "
    // Threads and children.
    "fork vfork execve execveat wait4 waitid exit exit_group futex futex_waitv set_tid_address "
    "set_robust_list rseq arch_prctl sched_yield "
    // Its own signals and timers, and waiting.
    "rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait "
    "sigaltstack restart_syscall alarm getitimer setitimer timer_create timer_settime "
    "timer_gettime timer_delete pause nanosleep clock_nanosleep poll ppoll select pselect6 "
    "epoll_create1 epoll_ctl epoll_wait epoll_pwait eventfd2 "
    // Facts about itself and the host.
    "getpid getppid gettid getpgrp getpgid getsid getuid geteuid getresuid getgid getegid "
    "getresgid getgroups getrlimit setrlimit getrusage getpriority getcpu times uname sysinfo "
    "getrandom time gettimeofday clock_gettime clock_getres sched_getaffinity sched_getparam "
    "sched_getscheduler sched_get_priority_max sched_get_priority_min";

// A call that is allowed if one of its arguments passes a test.
struct NarrowCall {
  std::string_view name;
  scmp_arg_cmp test;
};

std::vector<NarrowCall> NarrowCalls() {
  constexpr uint64_t kLeavesTheJob = CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC |
                                     CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET | CLONE_PARENT;
  std::vector<NarrowCall> calls = {{"clone", {0, SCMP_CMP_MASKED_EQ, kLeavesTheJob, 0}},
                                   {"prlimit64", {0, SCMP_CMP_EQ, 0, 0}},  // Of itself.
                                   {"sched_setaffinity", {0, SCMP_CMP_EQ, 0, 0}},
                                   {"madvise", {2, SCMP_CMP_LT, MADV_HWPOISON, 0}}};
  const auto with_values = [&](std::string_view name, unsigned argument,
                               std::initializer_list<uint64_t> values) {
    for (const uint64_t value : values) calls.push_back({name, {argument, SCMP_CMP_EQ, value, 0}});
  };
  // Not F_SETOWN, which has signals sent to another process, nor leases.
  with_values(
      "fcntl", 1,
      {F_DUPFD, F_DUPFD_CLOEXEC, F_GETFD, F_SETFD, F_GETFL, F_SETFL, F_GETLK, F_SETLK, F_SETLKW});
  // Others can change a file's attributes through a descriptor that is open only for reading.
  with_values("ioctl", 1, {TCGETS, TIOCGWINSZ, TIOCGPGRP, FIONREAD, FIONBIO, FIOCLEX, FIONCLEX});
  with_values("prctl", 0, {PR_SET_NAME, PR_GET_NAME, PR_CAPBSET_READ});
  // Before Linux 6.2, Landlock lets O_TRUNC empty a file that may only be read.
  for (const auto& [name, flags] : {std::pair("open", 1U), std::pair("openat", 2U)}) {
    calls.push_back({name, {flags, SCMP_CMP_MASKED_EQ, O_TRUNC, 0}});
    for (const uint64_t mode : {O_WRONLY, O_RDWR})
      calls.push_back({name, {flags, SCMP_CMP_MASKED_EQ, O_ACCMODE, mode}});
  }
  return calls;
}

int LandlockVersion() {
  return static_cast<int>(
      syscall(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION));
}

void Allow(const Fd& ruleset, const std::string& path, uint64_t access) {
  const Fd place(open(path.c_str(), O_PATH | O_CLOEXEC));
  if (!place) return;
  const landlock_path_beneath_attr rule{access, place.get()};
  if (syscall(SYS_landlock_add_rule, ruleset.get(), LANDLOCK_RULE_PATH_BENEATH, &rule, 0) != 0) {
    FailErrno(Code::kInternal, "cannot add {} to the sandbox", path);
  }
}

void RestrictFiles(const Strings& readable, const std::string& writable) {
  const int version = LandlockVersion();
  Ruleset handled{.files = (LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1};
  if (version >= 2) handled.files |= kRefer;
  if (version >= 3) handled.files |= kTruncate;
  if (version >= 6) handled.scopes = 3;  // Signals and abstract sockets.
  const Fd ruleset(
      static_cast<int>(syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0)));
  if (!ruleset) FailErrno(Code::kInternal, "cannot create a sandbox");
  for (const Strings& paths : {readable, Sandbox::SystemPaths()}) {
    for (const std::string& path : paths) {
      Allow(ruleset, path, kReadFile | (IsFolder(path) ? LANDLOCK_ACCESS_FS_READ_DIR : 0));
    }
  }
  Allow(ruleset, "/dev/null", LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE);
  Allow(ruleset, writable,
        handled.files & ~(LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_MAKE_SYM |
                          LANDLOCK_ACCESS_FS_MAKE_CHAR | LANDLOCK_ACCESS_FS_MAKE_BLOCK |
                          LANDLOCK_ACCESS_FS_MAKE_FIFO | LANDLOCK_ACCESS_FS_MAKE_SOCK));
  if (syscall(SYS_landlock_restrict_self, ruleset.get(), 0) != 0) {
    FailErrno(Code::kInternal, "cannot enter the sandbox");
  }
}

}  // namespace

std::string SandboxProblem() {
  if (LandlockVersion() < 1) {
    return Format(
        "Landlock is not available ({}); it needs Linux 5.13 or newer, with landlock "
        "among the security modules and allowed by any container's seccomp profile",
        std::generic_category().message(errno));
  }
  // With filters available, a null one is refused as a bad address.
  if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, nullptr) != 0 && errno != EFAULT) {
    return Format("seccomp filters are not available ({})", std::generic_category().message(errno));
  }
  return {};
}

Sandbox::Sandbox() {
  const Owned<void> filter(seccomp_init(SCMP_ACT_ERRNO(ENOSYS)), seccomp_release);
  bool valid = filter != nullptr;
  const auto allow = [&](std::string_view name, const scmp_arg_cmp* test) {
    const int call = seccomp_syscall_resolve_name(std::string(name).c_str());
    if (call < 0) return;  // This architecture or this libseccomp lacks it, so it stays refused.
    valid = valid && seccomp_rule_add_array(filter.get(), SCMP_ACT_ALLOW, call,
                                            test == nullptr ? 0 : 1, test) == 0;
  };
  for (const std::string_view name : Split(kAllowedCalls, " ")) allow(name, nullptr);
  for (const NarrowCall& call : NarrowCalls()) allow(call.name, &call.test);
  // A tree, so that a call is found in a few steps.
  valid = valid && seccomp_attr_set(filter.get(), SCMP_FLTATR_CTL_OPTIMIZE, 2) == 0;
  const Fd file(memfd_create("filter", MFD_CLOEXEC));
  if (!valid || seccomp_export_bpf(filter.get(), file.get()) != 0 ||
      lseek(file.get(), 0, SEEK_SET) != 0) {
    Fail(Code::kInternal, "cannot build the system call filter");
  }
  filter_ = ReadAll(file, 0).value_or("");
}

Strings Sandbox::SystemPaths() {
  return {"/bin",       "/lib",         "/lib64",           "/usr/bin",    "/usr/lib",
          "/usr/lib64", "/usr/libexec", "/etc/ld.so.cache", "/dev/urandom"};
}

void Sandbox::Enter(const Strings& readable, const std::string& writable) const {
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0)
    FailErrno(Code::kInternal, "cannot drop privileges");
  RestrictFiles(readable, writable);
  const sock_fprog program{static_cast<uint16_t>(filter_.size() / sizeof(sock_filter)),
                           reinterpret_cast<sock_filter*>(const_cast<char*>(filter_.data()))};
  // Without this flag, older kernels also turn on speculation barriers that slow a compiler.
  if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &program) !=
      0) {
    FailErrno(Code::kInternal, "cannot load the system call filter");
  }
}

}  // namespace archd::impl
