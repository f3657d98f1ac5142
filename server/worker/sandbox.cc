#include "server/worker/sandbox.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/landlock.h>
#include <seccomp.h>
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

// What Landlock does not cover, or covers only on new kernels.
constexpr std::string_view kDeniedCalls =
    // The network, and other processes.
    "socket socketpair connect bind ptrace process_vm_readv process_vm_writev process_madvise kcmp "
    "kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo pidfd_open pidfd_getfd pidfd_send_signal "
    "setpriority sched_setscheduler sched_setparam sched_setattr ioprio_set "
    "shmget shmat shmctl msgget msgsnd msgrcv msgctl semget semop semtimedop semctl mq_open "
    "mq_unlink "
    // Leaving the process group, which is what gets counted and killed.
    "setsid setpgid "
    // Changes to files by path, and ways around paths.
    "truncate chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat utime utimes utimensat "
    "futimesat setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr "
    "name_to_handle_at open_by_handle_at inotify_init inotify_init1 fanotify_init memfd_create "
    "io_uring_setup "
    // The kernel itself, should the daemon run as root.
    "unshare setns mount umount2 pivot_root chroot open_tree move_mount fsopen fsmount fspick "
    "mount_setattr bpf perf_event_open userfaultfd keyctl add_key request_key init_module "
    "finit_module delete_module kexec_load kexec_file_load reboot swapon swapoff syslog acct "
    "settimeofday clock_settime clock_adjtime adjtimex sethostname setdomainname iopl ioperm "
    "quotactl vhangup";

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
  const Owned<void> filter(seccomp_init(SCMP_ACT_ALLOW), seccomp_release);
  bool valid = filter != nullptr;
  for (const std::string_view name : Split(kDeniedCalls, " ")) {
    const int call = seccomp_syscall_resolve_name(std::string(name).c_str());
    if (call < 0) continue;  // Not on this architecture.
    valid = valid && seccomp_rule_add(filter.get(), SCMP_ACT_ERRNO(EPERM), call, 0) == 0;
  }
  const scmp_arg_cmp other_process{0, SCMP_CMP_NE, 0, 0};
  valid = valid && seccomp_rule_add_array(filter.get(), SCMP_ACT_ERRNO(EPERM), SCMP_SYS(prlimit64),
                                          1, &other_process) == 0;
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
