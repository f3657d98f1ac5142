// The daemons behind one setting of `server`, in the order in which to try them.
#pragma once

#include <memory>
#include <mutex>

#include "client/core/config.h"

namespace grpc {
class Channel;
}

namespace archd::impl {

// Thread-safe. The order starts at random, which spreads a fleet, and stays while the first one
// answers, so that uploads reach the replica that asked for them.
class Replicas {
 public:
  struct Replica {
    std::string address;  // As configured.
    std::string target;   // With its name resolved.
    std::shared_ptr<grpc::Channel> channel;
  };

  // `endpoint` has at least one address.
  explicit Replicas(Endpoint endpoint) : endpoint_(std::move(endpoint)) {}

  // At least one.
  std::vector<Replica> InOrder();

  // Puts it last, with a new channel: that connects at once, where this one would back off.
  void Demote(const Replica& replica);

 private:
  void Resolve();

  const Endpoint endpoint_;
  std::mutex mutex_;
  std::vector<Replica> replicas_;
  Deadline resolved_until_;
};

}  // namespace archd::impl
