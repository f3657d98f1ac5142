// A gRPC client that speaks to a daemon directly, as a program in another language would.
#pragma once

#include <functional>
#include <memory>

#include "client/core/config.h"
#include "common/model/protocol.h"

namespace grpc {
class Channel;
}

namespace archd::impl::test {

class Wire {
 public:
  // Each has a connection of its own.
  // With `narrow`, the daemon can send little more than is being read.
  explicit Wire(const Endpoint& endpoint, bool narrow = false);

  struct Answer {
    int status = 0;  // gRPC's.
    std::string message;
    Strings replies;
  };
  // Sends the request. The result reads the replies; destroying it cancels the call.
  std::move_only_function<Answer()> Start(const std::string& method,
                                          const std::string& request) const;
  Answer Call(const std::string& method, const std::string& request) const {
    return Start(method, request)();
  }
  template <class Request>
  Answer Call(const Request& request) const {
    return Call(Request::kMethod, Encode(request));
  }

  // A batch of one action that compiles `text`, which has no headers.
  static ResolveRequest Compile(std::string_view text, const Strings& options = {});
  // Uploads `text` and resolves `request`; returns the last outcome.
  Outcome Resolve(std::string_view text, const ResolveRequest& request) const;

  bool sends_protocol = true;  // Clients of protocol 1 do not.

 private:
  std::shared_ptr<grpc::Channel> channel_;
  std::string token_;
};

// The endpoint of what Daemon::Token returned.
Endpoint EndpointOf(const std::string& config_variable);

}  // namespace archd::impl::test
