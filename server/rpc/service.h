// The methods of proto/archd/v1/archd.proto.
#pragma once

#include <future>

#include "server/daemon/daemon.h"
#include "server/rpc/request_log.h"

namespace grpc {
class ServerBuilder;
}

namespace archd::impl {

class Services {
 public:
  // With `trust_tcp`, TCP callers need no token.
  Services(Daemon& daemon, bool trust_tcp);
  ~Services();

  void Register(grpc::ServerBuilder& builder);
  // What CreateToken hands out beside the token. Call it once, when the ports are known.
  void Offer(const Credentials& credentials) { offer_.set_value(credentials); }
  void RefuseCalls() { refusing_ = true; }
  Millis IdleTime() const;

 private:
  class Service;

  Daemon& daemon_;
  const bool trust_tcp_;
  std::promise<Credentials> offer_;
  const std::shared_future<Credentials> offered_ = offer_.get_future();
  std::atomic<bool> refusing_ = false;
  std::atomic<int> active_calls_ = 0;
  std::atomic<Clock::time_point> last_call_ = Clock::now();
  RequestLog log_;
  std::unique_ptr<Service> cache_;
  std::unique_ptr<Service> admin_;
};

}  // namespace archd::impl
