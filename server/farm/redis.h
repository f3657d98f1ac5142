// Redis or Valkey, through hiredis.
#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "common/base/clock.h"
#include "common/base/owned.h"
#include "server/farm/service.h"

struct redisContext;  // NOLINT(readability-identifier-naming): hiredis's own name.

namespace archd::impl {

// Thread-safe.
class Redis {
 public:
  struct Reply {
    std::string text;          // Also of a number. Empty for nil.
    std::vector<Reply> items;  // Of an array.
  };

  // Throws kInvalid for a wrong URL, or if the server refuses the login. It may be down.
  explicit Redis(const std::string& url);

  // Sends them at once. Throws kUnavailable, also for an error in a reply.
  std::vector<Reply> AskAll(const std::vector<Strings>& commands);
  Reply Ask(const Strings& command) { return std::move(AskAll({command})[0]); }

  const Health& health() const { return health_; }

 private:
  using Connection = Owned<redisContext>;

  Connection Connect();
  std::vector<Reply> Exchange(redisContext& connection, const std::vector<Strings>& commands);

  const Url url_;
  Health health_;
  std::atomic<bool> refused_ = false;  // It has failed in a way that waiting does not mend.
  std::shared_ptr<void> tls_;
  std::mutex mutex_;
  std::vector<Connection> idle_;
};

}  // namespace archd::impl
