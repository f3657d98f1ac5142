// Makes gRPC calls on behalf of clients. The only client code that sees gRPC.
#pragma once

#include <memory>
#include <mutex>

#include "client/core/relay.h"
#include "common/base/files.h"

namespace grpc {
class Channel;
}

namespace archd::impl {

// Thread-safe. Calls to one daemon share a connection.
class Forwarder {
 public:
  // Sends the call's replies and its end to `client`. False if the client has left.
  bool Forward(const RelayCall& call, const Fd& client);

 private:
  std::shared_ptr<grpc::Channel> ChannelTo(const Endpoint& endpoint);
  void Forget(const std::shared_ptr<grpc::Channel>& channel);

  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<grpc::Channel>> channels_;
};

}  // namespace archd::impl
