#include "client/agent/agent.h"

#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "client/agent/forwarder.h"
#include "client/agent/process_settings.h"
#include "client/core/epoch_check.h"
#include "common/base/log.h"
#include "common/base/socket.h"

namespace archd::impl {
namespace {

constexpr Seconds kIdleTime(60);

// For a client that could not wait for the daemon. The call comes back to the agent like any other.
void FinishEpochCheck(const RelayCall& call) {
  constexpr Seconds kSilence(30);
  Connection connection(call.endpoint, call.daemon);
  EpochFile file(call.epoch_file, call.endpoint.token);
  AwaitEpoch(connection, file, {kSilence});
}

class Agent {
 public:
  void Serve(const Fd& client) {
    try {
      while (const auto frame = ReceiveFrame(client)) {
        const auto call = Decode<RelayCall>(*frame);
        if (call.method.empty()) return FinishEpochCheck(call);
        if (!forwarder_.Forward(call, client)) break;
      }
    } catch (
        const std::exception& error) {  // The client sees the connection close, and tries again.
      Log(Level::kDebug, "client dropped", {{"cause", error.what()}});
    }
  }

  void ServeInBackground(Fd client) {
    ++clients_;
    std::thread([this, client = std::move(client)] {
      Serve(client);
      last_use_ = Clock::now();
      --clients_;
    }).detach();
  }

  void Listen(const Fd& listener, const std::string& path) {
    // Without its socket nobody can reach the agent again.
    while (clients_ > 0 ||
           (Clock::now() < last_use_.load() + kIdleTime && access(path.c_str(), F_OK) == 0)) {
      if (!IsReadable(listener, Clock::now() + Seconds(1))) continue;
      if (Fd client(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)); client)
        ServeInBackground(std::move(client));
    }
  }

 private:
  Forwarder forwarder_;
  std::atomic<int> clients_ = 0;
  std::atomic<Clock::time_point> last_use_ = Clock::now();
};

void Main() {
  Fd first(3);
  const std::string path = AgentSocket();
  const Fd lock = LockFile(path + ".lock", false);
  const Fd listener = lock ? ListenSocket(path) : Fd();
  static Agent agent;
  // Of several that start at once, the others serve only the client that started them.
  if (!lock) return agent.Serve(first);
  agent.ServeInBackground(std::move(first));
  agent.Listen(listener, path);
}

}  // namespace

void RunAgent() {
  if (fork() != 0) _exit(0);
  signal(SIGPIPE, SIG_IGN);
  signal(SIGCHLD, SIG_DFL);
  ResetProcessSettings();
  // Between calls nobody reads from the daemon. At the default of 5 s, a daemon that is stopping
  // would wait that long to hear that its goodbye arrived.
  setenv("GRPC_CLIENT_CHANNEL_BACKUP_POLL_INTERVAL_MS", "100", 1);
  try {
    std::ignore = chdir("/");
    Main();
  } catch (const std::exception& error) {
    Log(Level::kError, "the agent ends", {{"cause", error.what()}});
    _exit(1);
  }
  _exit(0);
}

}  // namespace archd::impl
