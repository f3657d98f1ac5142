// What the commands that look after a daemon share.
#pragma once

#include "client/core/connection.h"
#include "client/core/local_cache.h"
#include "common/model/protocol.h"

namespace archd::impl {

// One call to the configured daemon. A reply's epoch reaches the local cache.
template <class Request>
typename Request::Reply Ask(const Request& request) {
  const Config config = Config::Load();
  if (config.offline)
    Fail(Code::kUnavailable, "ARCHD_OFFLINE is set, and this command needs the daemon");
  auto reply = Connection(config.endpoints[0]).Call(request);
  if constexpr (requires { reply.epoch; })
    LocalCache(config, config.endpoints[0]).NoteEpoch(reply.epoch);
  return reply;
}

}  // namespace archd::impl
