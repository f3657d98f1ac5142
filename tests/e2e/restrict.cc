// archd-restrict MODE PROGRAM ARGUMENT... runs a program as some hosts would.
//
//   no-landlock    on a kernel without Landlock
//   unprivileged   as in a container: no namespaces, and as nobody if started by root
//   fail-CALL-N    with a disk on which this system call fails with error number N
#include <grp.h>
#include <seccomp.h>
#include <unistd.h>

#include <cerrno>
#include <string>

int main(int argc, char** argv) {
  constexpr int kNobody = 65534;
  if (argc < 3) return 2;
  scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
  const std::string mode = argv[1];
  if (mode.starts_with("fail-")) {
    const size_t dash = mode.rfind('-');
    seccomp_rule_add(filter, SCMP_ACT_ERRNO(std::stoi(mode.substr(dash + 1))),
                     seccomp_syscall_resolve_name(mode.substr(5, dash - 5).c_str()), 0);
  } else if (mode == "no-landlock") {
    seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(landlock_create_ruleset), 0);
  } else {
    for (const int call : {SCMP_SYS(unshare), SCMP_SYS(mount), SCMP_SYS(chroot)})
      seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), call, 0);
    if (geteuid() == 0 &&
        (setgroups(0, nullptr) != 0 || setgid(kNobody) != 0 || setuid(kNobody) != 0))
      return 2;
  }
  if (seccomp_load(filter) == 0) execv(argv[2], argv + 2);
  return 127;
}
