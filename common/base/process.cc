#include "common/base/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>

#include "common/base/socket.h"

namespace archd::impl {
namespace {

bool Sets(std::string_view variable, std::string_view name) {
  return Consume(variable, name) && variable.starts_with('=');
}

}  // namespace

pid_t Spawn(const Command& command) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const int count =
      command.inherits_descriptors
          ? 0
          : std::max(3, command.descriptors.empty() ? 0 : command.descriptors.rbegin()->first + 1);
  std::vector<Fd> copies;  // Above every target, so that one step cannot undo another.
  for (int target = 0; target < count; ++target) {
    if (const auto found = command.descriptors.find(target); found != command.descriptors.end()) {
      copies.emplace_back(fcntl(found->second, F_DUPFD_CLOEXEC, count));
      posix_spawn_file_actions_adddup2(&actions, copies.back().get(), target);
    } else {
      posix_spawn_file_actions_addopen(&actions, target, "/dev/null", O_RDWR, 0);
    }
  }
  // A background process that kept a build's pipe or jobserver would hold up that build.
  if (!command.inherits_descriptors) posix_spawn_file_actions_addclosefrom_np(&actions, count);
  if (!command.folder.empty()) {
    posix_spawn_file_actions_addchdir_np(&actions, command.folder.c_str());
  }

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  const int flags = POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                    (command.new_session ? POSIX_SPAWN_SETSID : 0);
  posix_spawnattr_setflags(&attributes, static_cast<int16_t>(flags));

  pid_t child = 0;
  const int error = posix_spawn(
      &child, command.arguments[0].c_str(), &actions, &attributes,
      const_cast<char**>(CStrings(command.arguments).data()),
      command.environment ? const_cast<char**>(CStrings(*command.environment).data()) : environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  errno = error;
  if (error != 0) FailErrno(Code::kInternal, "cannot start {}", command.arguments[0]);
  return child;
}

int Wait(pid_t child) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}

Finished Run(Command command, Deadline deadline, size_t max_output) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) FailErrno(Code::kInternal, "cannot make a pipe");
  const Fd reader(ends[0]);
  Fd writer(ends[1]);
  command.descriptors.try_emplace(STDOUT_FILENO, writer.get());
  command.descriptors.try_emplace(STDERR_FILENO, writer.get());
  const pid_t child = Spawn(command);
  writer = Fd();

  Finished finished;
  std::array<char, 16384> buffer{};
  while (true) {
    if (Clock::now() >= deadline) {
      kill(child, SIGKILL);
      Wait(child);
      Fail(Code::kDeadline, "{} did not finish in time", command.arguments[0]);
    }
    if (!IsReadable(reader, deadline)) continue;
    const ssize_t count = read(reader.get(), buffer.data(), buffer.size());
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) break;
    finished.output.append(buffer.data(),
                           std::min<size_t>(count, max_output - finished.output.size()));
  }
  finished.status = Wait(child);
  return finished;
}

std::string OutputOf(const Command& command) {
  Finished finished = Run(command, Clock::now() + Seconds(60));
  if (finished.status != 0) {
    Fail(Code::kUnsupported, "{} {}: {}", command.arguments[0], DescribeStatus(finished.status),
         Trim(finished.output));
  }
  return std::move(finished.output);
}

std::string DescribeStatus(int status) {
  if (!WIFSIGNALED(status)) return Format("exited with status {}", WEXITSTATUS(status));
  const char* name = sigdescr_np(WTERMSIG(status));
  return Format("was killed by signal {} ({})", WTERMSIG(status), name != nullptr ? name : "?");
}

void RaiseFileLimit() {
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
}

Strings CurrentEnvironment() {
  Strings environment;
  for (char** variable = environ; *variable != nullptr; ++variable)
    environment.emplace_back(*variable);
  return environment;
}

std::string_view GetVariable(const Strings& environment, std::string_view name) {
  for (const std::string_view variable : environment) {
    if (Sets(variable, name)) return variable.substr(name.size() + 1);
  }
  return {};
}

void SetVariable(Strings& environment, std::string_view name, std::string_view value) {
  std::string variable = Format("{}={}", name, value);  // `value` may point into the old one.
  UnsetVariable(environment, name);
  environment.push_back(std::move(variable));
}

void UnsetVariable(Strings& environment, std::string_view name) {
  std::erase_if(environment, [&](const std::string& variable) { return Sets(variable, name); });
}

std::string GetEnv(const char* name) {
  const char* value = getenv(name);
  return value != nullptr ? value : "";
}

std::string FindOnPath(std::string_view name, std::string_view path) {
  for (const std::string_view folder : Split(path, ":")) {
    std::string program = JoinPath(folder, name);
    if (FileStamp::Of(program) && access(program.c_str(), X_OK) == 0) return program;
  }
  return {};
}

}  // namespace archd::impl
