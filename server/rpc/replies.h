// The replies of each kind of method, as gRPC's buffers.
#pragma once

#include <grpcpp/support/byte_buffer.h>

#include "common/base/log.h"
#include "server/resolve/published_store.h"
#include "server/resolve/warm.h"

namespace archd::impl {

// Gives the replies of one call, in order, and never waits.
class ReplySource {
 public:
  struct Reply {
    grpc::ByteBuffer message;
    bool last = true;
  };

  virtual ~ReplySource() = default;
  // Empty if none is ready. With `overdue`, a method that can should send a sign of life. Throws
  // what the call is to fail with.
  virtual std::optional<Reply> Next(bool overdue) = 0;
  virtual void Describe(LogFields& /*log*/) const {}
};
using Replies = std::unique_ptr<ReplySource>;

Replies OneReply(std::string message);
// Those of `start`, which may wait, and so runs on `pool`.
Replies Later(Pool& pool, std::move_only_function<Replies()> start, Wake wake);

Replies ResolveReplies(Resolver& resolver, const Caller& caller, ResolveRequest request, Wake wake);
Replies LookupReplies(PublishedStore::Found found);
Replies WarmReplies(std::unique_ptr<Warming> warming);

}  // namespace archd::impl
