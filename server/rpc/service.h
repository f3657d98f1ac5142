// The methods of proto/archd/v1/archd.proto: who is calling, which part answers, and the log.
#pragma once

#include "server/daemon/daemon.h"
#include "server/rpc/replies.h"
#include "server/rpc/request_log.h"
#include "server/rpc/transport.h"

namespace archd::impl {

class Services {
 public:
  // With `trust_tcp`, TCP callers need no token.
  Services(Daemon& daemon, bool trust_tcp, grpc::ServerBuilder& builder);
  ~Services();

  // Once the server has started. CreateToken hands out `offer` beside the token.
  void Start(Credentials offer);
  void RefuseCalls() { refusing_ = true; }
  Millis IdleTime() const;

 private:
  struct Generated;
  class ActiveCall;
  using Method = std::function<Replies(const Caller&, std::string_view request, const Wake&)>;

  Transport::Handler HandlerFor(const char* name, uint64_t oldest_protocol, Method method);
  template <class Request>
  void AddStream(auto& service, auto accept, auto start);
  template <class Request>
  void AddUnary(auto& service, auto accept, Pool& pool, auto answer);

  Daemon& daemon_;
  const bool trust_tcp_;
  Credentials offer_;
  std::atomic<bool> refusing_ = false;
  std::atomic<int> active_calls_ = 0;
  std::atomic<Clock::time_point> last_call_ = Clock::now();
  RequestLog log_;
  std::unique_ptr<Generated> generated_;
  // For the steps that wait. They are apart, so that a slow bucket holds up no upload, and a flood
  // of wrong tokens holds up nobody else.
  Pool local_steps_{8};
  Pool bucket_steps_{32};
  Pool unknown_tokens_{4};
  Transport transport_;
};

}  // namespace archd::impl
