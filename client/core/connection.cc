#include "client/core/connection.h"

#include <csignal>

#include "client/core/relay.h"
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

// Signals whoever listens on `path`, and waits until it has let go of its lock.
bool Stop(const std::string& path) {
  const Fd socket = ConnectSocket(path);
  const pid_t process = socket ? PeerProcess(socket) : 0;
  if (process <= 0 || kill(process, SIGTERM) != 0) return false;
  LockFile(path + ".lock", true);
  return true;
}

}  // namespace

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
  try {
    SendFrame(socket,
              Encode(RelayCall{endpoint_, method, request,
                               static_cast<uint64_t>(patience.silence.count()), once}),
              std::min(patience.deadline, Clock::now() + patience.silence));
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
  const bool stopped = Stop(PrivateSocket());
  Stop(AgentSocket());
  return stopped;
}

}  // namespace archd::impl
