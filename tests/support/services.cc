#include "tests/support/services.h"

#include <netinet/in.h>
#include <sys/socket.h>

namespace archd::impl::test {
namespace {

sockaddr_in Loopback(uint16_t port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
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

}  // namespace archd::impl::test
