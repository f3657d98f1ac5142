#include "client/launcher/stages/signals.h"

#include <sys/wait.h>

namespace archd::impl::launcher {

HeldSignals::HeldSignals() {
  signal(SIGCHLD, SIG_DFL);  // Ignoring it would lose the stages' statuses.
  sigemptyset(&held_);
  sigaddset(&held_, SIGCHLD);
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    if (action.sa_handler != SIG_IGN) sigaddset(&held_, number);
  }
  sigprocmask(SIG_BLOCK, &held_, &before_);
}

void HeldSignals::Wait(Millis longest) const {
  const timespec limit{longest.count() / 1000, longest.count() % 1000 * 1'000'000};
  const int number = sigtimedwait(&held_, nullptr, &limit);
  if (number <= 0 || number == SIGCHLD) return;
  raise(number);  // It arrives when this object goes.
  Fail(Code::kDeadline, "interrupted");
}

int HeldSignals::Run(Command command) const {
  command.inherits_descriptors = true;
  const pid_t child = Spawn(command);
  int status = 0;
  try {
    while (waitpid(child, &status, WNOHANG) == 0) Wait(Seconds(1));
  } catch (const Error&) {
    kill(child, SIGTERM);
    status = impl::Wait(child);
  }
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

}  // namespace archd::impl::launcher
