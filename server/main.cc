// archd: the daemon.
#include <unistd.h>

#include <csignal>

#include "common/base/locations.h"
#include "common/base/process.h"
#include "common/base/socket.h"
#include "server/rpc/server.h"
#include "server/status/http.h"

namespace archd::impl {
namespace {

struct HostAndPort {
  std::string host;
  uint16_t port = 0;

  // A bare port is on loopback.
  static HostAndPort Parse(const std::string& address, std::string_view flag) {
    const size_t colon = address.rfind(':');
    const uint64_t port = ParseNumber(address.substr(colon + 1)).value_or(UINT64_MAX);
    if (port > UINT16_MAX)
      Fail(Code::kInvalid, "{} {}: an address is HOST:PORT{}", flag, address,
           flag == "--listen" ? " or unix:PATH" : "");
    const bool bare = colon == std::string::npos || colon == 0;
    return {bare ? "127.0.0.1" : address.substr(0, colon), static_cast<uint16_t>(port)};
  }
  bool IsLoopback() const { return host == "127.0.0.1" || host == "localhost" || host == "[::1]"; }
};

// Invalid if the socket is in use. A child that a daemon was starting when it was killed holds its
// descriptors for a moment longer.
Fd Claim(const std::string& socket) {
  for (const Deadline end = Clock::now() + Seconds(2); Clock::now() < end;
       std::this_thread::sleep_for(Millis(20))) {
    if (Fd lock = LockFile(socket + ".lock", false); lock && !ConnectSocket(socket)) return lock;
  }
  return {};
}

// A daemon that takes its toolkits from the environment serves only callers who have the same.
std::string DefaultSocket(const Settings& settings, bool has_tcp) {
  if (has_tcp && ConnectSocket(UserSocket())) return Format("{}{}.sock", SocketPrefix(), getpid());
  const bool chosen = std::ranges::any_of(settings.toolkits, [](const ToolkitSource& toolkit) {
    return toolkit.found_by == std::string_view("--toolkit") || !toolkit.host_compiler.empty();
  });
  // A second daemon is refused where the first would hide it from its clients.
  return has_tcp || chosen ? UserSocket() : PrivateSocket();
}

// Sorts the addresses, and locks each socket: gRPC would replace one that another daemon serves.
RpcServer::Options PlanListeners(const Settings& settings, std::vector<Fd>& locks) {
  RpcServer::Options options{.advertise = settings.advertise};
  for (const std::string& address : settings.listen) {
    if (std::string_view path = address; Consume(path, "unix:")) {
      options.sockets.push_back(FullPath(std::string(path)));
    } else {
      const HostAndPort place = HostAndPort::Parse(address, "--listen");
      options.tcp_addresses.push_back(Format("{}:{}", place.host, place.port));
    }
  }
  // The owner needs a way in, if only to make the first token.
  if (options.sockets.empty())
    options.sockets.push_back(DefaultSocket(settings, !options.tcp_addresses.empty()));
  for (const std::string& path : options.sockets) {
    if (FileStamp::Of(path))
      Fail(Code::kInvalid, "--listen unix:{}: that is a file, not a socket", path);
    if (!locks.emplace_back(Claim(path))) {
      Fail(Code::kUnavailable, "another daemon listens on unix:{}{}", path,
           settings.listen.empty() || path == PrivateSocket()
               ? "; `archctl stop` ends it, or give this one --listen unix:PATH"
               : "");
    }
  }
  return options;
}

// Returns at SIGTERM or SIGINT, or when a daemon that was started on demand is no longer wanted.
void WaitForEnd(const sigset_t& signals, const Settings& settings, Daemon& daemon,
                const RpcServer& server, const std::string& socket) {
  const timespec second{1, 0};
  while (sigtimedwait(&signals, nullptr, &second) < 0) {
    if (settings.idle_seconds == 0) continue;
    if (access(socket.c_str(), F_OK) != 0) return;
    if (server.IdleTime() >= Seconds(settings.idle_seconds) && !daemon.Busy()) return;
  }
}

void Serve(const Settings& settings) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  signal(SIGPIPE, SIG_IGN);
  signal(SIGXFSZ, SIG_IGN);
  umask(077);  // Sockets and the store are the owner's alone.
  RaiseFileLimit();
  SetDefaultLogLevel(settings.idle_seconds == 0 ? Level::kInfo : Level::kWarn);

  std::vector<Fd> locks;
  RpcServer::Options options = PlanListeners(settings, locks);
  const auto http = settings.http.empty()
                        ? std::nullopt
                        : std::optional(HostAndPort::Parse(settings.http, "--http"));
  Daemon daemon(settings);
  if (!daemon.sandbox_problem().empty()) {
    Log(Level::kError, "compiles cannot be sandboxed, so only the owner is served",
        {{"reason", daemon.sandbox_problem()},
         {"not_listening_on", Join(options.tcp_addresses, " ")}});
    options.tcp_addresses.clear();
  }
  const bool https = http && !http->IsLoopback() && !settings.trusted_proxy;
  std::optional<Certificate> certificate;
  if (!settings.trusted_proxy && (https || !options.tcp_addresses.empty())) {
    certificate =
        settings.tls_certificate.empty()
            ? OwnCertificate(daemon.folder(), daemon.admin_log())
            : LoadCertificate(settings.tls_certificate, settings.tls_key, settings.tls_authority);
    options.certificate = &*certificate;
  }
  std::optional<StatusServer> status;
  LogFields fields = {{"version", Version()}, {"store", daemon.folder().path()}};
  if (http) {
    const std::string host = ReplaceAll(ReplaceAll(http->host, "[", ""), "]", "");
    status.emplace(host, http->port, https ? options.certificate : nullptr, daemon.tokens(),
                   [&] { return daemon.GetStatus(); });
    fields.emplace_back(
        "status_page", Format("{}://{}:{}/", https ? "https" : "http", http->host, status->port()));
  }
  RpcServer server(daemon, options);
  fields.emplace_back("listen", Join(server.addresses(), " "));
  Log(Level::kInfo, "started", fields);
  if (settings.toolkits.empty())
    Log(Level::kError, "no CUDA toolkit found",
        {{"remedy", "give --toolkit, or run deploy/install-toolkit"}});
  daemon.toolkits().WarmUp();

  WaitForEnd(signals, settings, daemon, server, options.sockets[0]);
  Log(Level::kInfo, "draining", {});
  daemon.StartDraining();
  server.Drain(Clock::now() + Seconds(settings.drain_seconds));
}

}  // namespace
}  // namespace archd::impl

int main(int argc, char** argv) {
  using namespace archd::impl;
  try {
    const auto parsed = ParseSettings(argc, argv);
    if (const int* status = std::get_if<int>(&parsed)) return *status;
    Serve(std::get<Settings>(parsed));
    return 0;
  } catch (const std::exception& error) {
    WriteAll(STDERR_FILENO, Format("archd: {}\n", error.what()));
    return AsError(error).code() == Code::kInvalid ? 2 : 1;
  }
}
