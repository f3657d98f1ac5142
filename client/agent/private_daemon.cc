#include "client/agent/private_daemon.h"

#include <fcntl.h>
#include <sys/wait.h>

#include <thread>

#include "common/base/locations.h"
#include "common/base/process.h"
#include "common/base/socket.h"

namespace archd::impl {

std::string EnsurePrivateDaemon(const PrivateDaemon& wanted) {
  if (std::string shared = UserSocket(); ConnectSocket(shared)) return shared;
  const std::string& socket = wanted.socket;
  if (ConnectSocket(socket)) return socket;
  const Fd starting = LockFile(socket + ".start", true);
  if (ConnectSocket(socket)) return socket;
  if (!LockFile(socket + ".lock", false))
    Fail(Code::kUnavailable, "the private daemon is starting or stopping");
  const std::string& program = wanted.program;
  if (!FileStamp::Of(program)) {
    Fail(Code::kInvalid,
         "no server is configured, and {} is not installed to start one; set ARCHD_CONFIG or "
         "ARCHD_SERVER",
         program);
  }
  const std::string log_path = socket.substr(0, socket.rfind('.')) + ".log";
  const Fd log(open(log_path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0600));
  const pid_t daemon =
      Spawn({.arguments = {program, "--listen", "unix:" + socket, "--idle-exit", "10m",
                           "--max-size", "5G", "--drain", "5s", "--job-nice", "0", "--redis", ""},
             .environment = wanted.environment,
             .descriptors = {{2, log.get()}},
             .new_session = true});
  for (int status = 0; !ConnectSocket(socket); std::this_thread::sleep_for(Millis(2))) {
    if (waitpid(daemon, &status, WNOHANG) == 0) continue;
    Fail(Code::kUnavailable, "the private daemon {}: {}", DescribeStatus(status),
         Trim(TryReadFile(log_path).value_or("")));
  }
  std::thread(Wait, daemon).detach();
  return socket;
}

}  // namespace archd::impl
