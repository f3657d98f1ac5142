// Calls a daemon through the agent, and starts the agent if there is none.
#pragma once

#include <atomic>

#include "client/core/relay.h"
#include "common/base/files.h"

namespace archd::impl {

// For one thread, but for Cancel. Holds no state that a fork could harm.
class Connection {
 public:
  // A private `endpoint` means this process's private daemon, unless `daemon` names another.
  explicit Connection(Endpoint endpoint, PrivateDaemon daemon = {})
      : endpoint_(std::move(endpoint)), daemon_(std::move(daemon)) {}

  struct Patience {
    Millis silence;  // The longest wait for each reply.
    Deadline deadline = kNever;
  };

  // Throws kUnavailable if the daemon cannot be reached or falls silent, kDeadline at the
  // deadline, and otherwise what the daemon says. Does not retry.
  template <class Request>
  void Stream(const Request& request, const Patience& patience,
              const std::function<void(typename Request::Reply)>& receive) {
    constexpr bool kOnce = requires { typename Request::NotRepeatable; };
    Relay(Request::kMethod, Encode(request), kOnce, patience,
          [&](std::string_view bytes) { receive(Decode<typename Request::Reply>(bytes)); });
  }

  template <class Request>
  typename Request::Reply Call(const Request& request,
                               const Patience& patience = {Seconds(120), kNever}) {
    typename Request::Reply last;
    Stream(request, patience, [&](typename Request::Reply reply) { last = std::move(reply); });
    return last;
  }

  // Has the agent ask for the epoch and note it in the EpochFile at `path`. Neither waits nor
  // throws.
  void LeaveEpochCheckToAgent(const std::string& path);

  // Makes the call under way, and all later ones, throw kDeadline within a moment.
  void Cancel() { cancelled_ = true; }
  const Endpoint& endpoint() const { return endpoint_; }

 private:
  void Relay(const char* method, const std::string& request, bool once, const Patience& patience,
             const std::function<void(std::string_view)>& receive);
  RelayCall NewCall();
  std::string Receive(const Fd& socket, const Patience& patience) const;

  const Endpoint endpoint_;
  PrivateDaemon daemon_;
  Fd socket_;
  std::atomic<bool> cancelled_ = false;
};

// Ends the user's private daemons and agent, and waits for that. False if no daemon ran.
bool StopPrivateDaemon();

}  // namespace archd::impl
