// archd-restrict MODE PROGRAM ARGUMENT... runs a program as some hosts would.
//
//   no-landlock    on a kernel without Landlock
//   unprivileged   as in a container: no namespaces, and as nobody if started by root
#include <grp.h>
#include <seccomp.h>
#include <unistd.h>

#include <cerrno>
#include <string_view>

int main(int argc, char** argv) {
  constexpr int kNobody = 65534;
  if (argc < 3) return 2;
  scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
  if (argv[1] == std::string_view("no-landlock")) {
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
