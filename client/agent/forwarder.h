// Makes gRPC calls on behalf of clients. The only client code that sees gRPC.
#pragma once

#include <memory>
#include <mutex>

#include "client/agent/replicas.h"
#include "client/core/relay.h"
#include "common/base/files.h"

namespace archd::impl {

// Thread-safe. Calls to one daemon share a connection.
class Forwarder {
 public:
  // Sends the call's replies and its end to `client`. False if the client has left.
  bool Forward(const RelayCall& call, const Fd& client);

 private:
  Replicas& ReplicasOf(Endpoint endpoint);

  std::mutex mutex_;
  std::map<std::string, Replicas> replicas_;
};

}  // namespace archd::impl
