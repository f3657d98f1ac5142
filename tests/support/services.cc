#include "tests/support/services.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <deque>

#include "common/base/socket.h"

namespace archd::impl::test {
namespace {

sockaddr_in Loopback(uint16_t port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

Fd Listen(uint16_t port) {
  Fd listener(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const sockaddr_in here = Loopback(port);
  if (bind(listener.get(), reinterpret_cast<const sockaddr*>(&here), sizeof here) != 0 ||
      listen(listener.get(), 128) != 0)
    FailErrno(Code::kInternal, "cannot listen");
  return listener;
}

}  // namespace

uint16_t FreePort() {
  const Fd probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address = Loopback(0);
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (bind(probe.get(), generic, size) != 0 || getsockname(probe.get(), generic, &size) != 0)
    FailErrno(Code::kInternal, "no free port");
  return ntohs(address.sin_port);
}

Service::Service(uint16_t port, Strings command, Strings environment)
    : port_(port), command_(std::move(command)), environment_(std::move(environment)) {
  Start();
}

void Service::Start() {
  process_ = std::make_unique<Process>(command_, environment_);
  const auto listens = [&] {
    const Fd probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const sockaddr_in address = Loopback(port_);
    return connect(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
  };
  if (!Eventually(listens))
    Fail(Code::kInternal, "{} did not start: {}", command_[0], process_->err());
}

RedisServer::RedisServer(std::string password, uint16_t port)
    : Service(port, {"redis-server", "--bind", "127.0.0.1", "--port", std::to_string(port),
                     "--save", "", "--requirepass", password}),
      password_(std::move(password)) {}

std::string RedisServer::url() const {
  return Format("redis://{}127.0.0.1:{}", password_.empty() ? "" : ":" + password_ + "@", port());
}

std::string RedisServer::Ask(const Strings& words) const {
  Strings command = {"redis-cli", "-p", std::to_string(port())};
  Append(command, words);
  return std::string(Trim(
      Execute(command, {password_.empty() ? "REDISCLI_AUTH" : "REDISCLI_AUTH=" + password_}).out));
}

MinioServer::MinioServer(const std::string& folder, uint16_t port)
    : Service(port,
              {DepsPath("minio/bin/minio"), "server", "--quiet", "--address",
               Format("127.0.0.1:{}", port), "--certs-dir", folder + "/certs", folder + "/data"},
              {"MINIO_ROOT_USER=tester", "MINIO_ROOT_PASSWORD=se/cr+et12", "MINIO_BROWSER=off",
               "MINIO_UPDATE=off"}) {
  MakeFolders(folder + "/data/farm");
  const auto ready = [&] {
    return Execute({"curl", "-sf", "--noproxy", "*",
                    Format("http://127.0.0.1:{}/minio/health/cluster", port)})
               .status == 0;
  };
  if (!Eventually(ready)) Fail(Code::kInternal, "MinIO is not ready");
}

Line::Line(uint16_t to, Millis delay) : delay_(delay) {
  accepting_ = std::jthread([this, to, listener = Listen(port_)] {
    std::deque<Fd> sockets;
    std::vector<std::jthread> carriers;
    const auto hang_up = [&] {
      for (const Fd& one : sockets) shutdown(one.get(), SHUT_RDWR);
    };
    while (!closing_) {
      if (hanging_up_.exchange(false)) hang_up();
      if (!IsReadable(listener, Clock::now() + Millis(20))) continue;
      const Fd& near =
          sockets.emplace_back(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
      const Fd& far = sockets.emplace_back(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
      const sockaddr_in there = Loopback(to);
      std::ignore = connect(far.get(), reinterpret_cast<const sockaddr*>(&there), sizeof there);
      carriers.emplace_back([&] { Carry(near, far, true); });
      carriers.emplace_back([&] { Carry(far, near, false); });
    }
    hang_up();
  });
}

Line::~Line() { closing_ = true; }

void Line::Tap(std::function<void(std::string_view)> tap) {
  const std::lock_guard lock(tap_mutex_);
  tap_ = std::move(tap);
}

void Line::Carry(const Fd& from, const Fd& to, bool from_client) {
  const int on = 1;
  setsockopt(to.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  std::string buffer(1 << 20, '\0');
  for (ssize_t size = 0; (size = read(from.get(), buffer.data(), buffer.size())) > 0;) {
    if (const std::lock_guard lock(tap_mutex_); from_client && tap_)
      tap_(std::string_view(buffer).substr(0, size));
    std::this_thread::sleep_for(delay_ / 2);
    while (cut_ && !closing_) std::this_thread::sleep_for(Millis(10));
    if (send(to.get(), buffer.data(), size, MSG_NOSIGNAL) != size) break;
  }
  shutdown(to.get(), SHUT_WR);
}

CannedServer::CannedServer(Strings bodies) {
  serving_ = std::jthread(
      [this, bodies = std::move(bodies), listener = Listen(port_)](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
          if (!IsReadable(listener, Clock::now() + Millis(20))) continue;
          const Fd client(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
          std::string request;
          for (char c = 0; !request.ends_with("\r\n\r\n") && read(client.get(), &c, 1) == 1;)
            request += c;
          const std::lock_guard lock(mutex_);
          const std::string& body = bodies[std::min(requests_.size(), bodies.size() - 1)];
          requests_.push_back(request.substr(0, request.find('\r')));
          WriteAll(client.get(),
                   Format("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{}",
                          body.size(), body));
        }
      });
}

Strings CannedServer::requests() const {
  const std::lock_guard lock(mutex_);
  return requests_;
}

}  // namespace archd::impl::test
