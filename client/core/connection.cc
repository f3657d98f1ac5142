#include "client/core/connection.h"

#include <csignal>

#include "common/base/log.h"
#include "common/base/process.h"
#include "common/base/socket.h"

namespace archd::impl {
namespace {

Fd ConnectToAgent() {
  if (Fd socket = ConnectSocket(AgentSocket())) return socket;
  // Handing the agent its first connection spares any waiting for it to listen. It forks and lets
  // its first process exit, so the program around us is left with no child.
  auto [ours, theirs] = SocketPair();
  Wait(Spawn({.arguments = {InstallPrefix() + "/bin/archctl", kAgentCommand},
              .descriptors = {{3, theirs.get()}},
              .new_session = true}));
  return std::move(ours);
}

PrivateDaemon OwnPrivateDaemon() {
  PrivateDaemon daemon{DefaultToolkitsSocket(), InstallPrefix() + "/bin/archd",
                       CurrentEnvironment()};
  UnsetVariable(daemon.environment, "LD_PRELOAD");
  // The daemon has another working folder.
  for (const char* name : {"CUDA_HOME", "CUDA_PATH", "XDG_DATA_HOME", "XDG_RUNTIME_DIR", "HOME"}) {
    if (const std::string folder = GetEnv(name); !folder.empty())
      SetVariable(daemon.environment, name, AbsolutePath(folder));
  }
  const std::string path = GetEnv("PATH");
  Strings folders;
  for (const std::string_view folder : Split(path, ":"))
    folders.push_back(folder.starts_with('/') ? std::string(folder)
                                              : RealPath(std::string(folder)));
  SetVariable(daemon.environment, "PATH", Join(folders, ":"));
  return daemon;
}

// Signals whoever listens on `path`, and waits until it has let go of its lock.
bool Stop(const std::string& path) {
  const Fd socket = ConnectSocket(path);
  const pid_t process = socket ? PeerProcess(socket) : 0;
  if (process <= 0 || kill(process, SIGTERM) != 0) return false;
  LockFile(path + ".lock", true);
  return true;
}

}  // namespace

RelayCall Connection::NewCall() {
  if (endpoint_.is_private() && daemon_.socket.empty()) daemon_ = OwnPrivateDaemon();
  return {.endpoint = endpoint_, .daemon = daemon_};
}

void Connection::LeaveEpochCheckToAgent(const std::string& path) {
  try {
    RelayCall call = NewCall();
    call.epoch_file = path;
    SendFrame(ConnectToAgent(), Encode(call), Clock::now());
  } catch (const std::exception& error) {
    Log(Level::kWarn, "no agent", {{"reason", error.what()}});
  }
}

std::string Connection::Receive(const Fd& socket, const Patience& patience) const {
  constexpr Millis kCancelCheck(50);
  const Deadline limit = std::min(patience.deadline, Clock::now() + patience.silence);
  do {
    if (cancelled_ || Clock::now() >= limit) Fail(Code::kDeadline, "no answer in time");
  } while (!IsReadable(socket, std::min(limit, Clock::now() + kCancelCheck)));
  auto frame = ReceiveFrame(socket, std::min(patience.deadline, Clock::now() + Seconds(60)));
  if (!frame)
    Fail(Code::kUnavailable, "cannot reach {}: archd's agent process ended", endpoint_.Describe());
  return std::move(*frame);
}

void Connection::Relay(const char* method, const std::string& request, bool once,
                       const Patience& patience,
                       const std::function<void(std::string_view)>& receive) {
  // Kept only after a whole call, so that no later call meets this one's replies.
  Fd socket = socket_ ? std::move(socket_) : ConnectToAgent();
  RelayCall call = NewCall();
  call.method = method;
  call.request = request;
  call.silence_ms = patience.silence.count();
  call.once = once;
  try {
    SendFrame(socket, Encode(call), std::min(patience.deadline, Clock::now() + patience.silence));
    while (true) {
      const std::string frame = Receive(socket, patience);
      const auto event = Decode<RelayEvent>(frame);
      if (event.code != Code::kOk) throw Error(event.code, event.message);
      if (event.ended) break;
      if (!event.still_trying) receive(event.reply);
    }
  } catch (const Error& error) {
    if (error.code() != Code::kDeadline) throw;
    if (cancelled_ || Clock::now() >= patience.deadline) {
      Fail(Code::kDeadline, "the deadline passed while waiting for {}", endpoint_.Describe());
    }
    Fail(Code::kUnavailable, "{} has not answered for {} s", endpoint_.Describe(),
         patience.silence / Seconds(1));
  }
  socket_ = std::move(socket);
}

bool StopPrivateDaemon() {
  Stop(AgentSocket());  // First, since a check of an epoch may be about to start a daemon.
  const std::string prefix = SocketPrefix() + "daemon";
  bool stopped = false;
  for (const std::string& name : ListFolder(RuntimeFolder())) {
    const std::string path = JoinPath(RuntimeFolder(), name);
    if (path.starts_with(prefix) && path.ends_with(".sock") && Stop(path)) stopped = true;
  }
  return stopped;
}

}  // namespace archd::impl
