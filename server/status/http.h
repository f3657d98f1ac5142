// Serves the status page, /metrics and /healthz. Read-only.
#pragma once

#include "server/auth/certificate.h"
#include "server/auth/tokens.h"
#include "server/status/metrics.h"

namespace archd::impl {

class StatusServer {
 public:
  // With a `certificate` it speaks HTTPS. Throws kInvalid if it cannot listen.
  StatusServer(const std::string& host, uint16_t port, const Certificate* certificate,
               const Tokens& tokens, std::function<Status()> status);
  ~StatusServer();

  uint16_t port() const;

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace archd::impl
