// The daemon's gRPC listeners.
#pragma once

#include "server/auth/certificate.h"
#include "server/daemon/daemon.h"

namespace archd::impl {

class RpcServer {
 public:
  struct Options {
    Strings sockets;        // Paths.
    Strings tcp_addresses;  // Port 0 picks a free one.
    // For TCP. Without one, TCP callers are trusted.
    const Certificate* certificate = nullptr;
    std::string advertise;
  };

  // Throws kInvalid if it cannot listen.
  RpcServer(Daemon& daemon, const Options& options);
  ~RpcServer();

  // With the ports that were picked.
  const Strings& addresses() const;
  // Zero while a call is under way.
  Millis IdleTime() const;
  // Refuses new calls, waits for the others until `deadline`, then cancels them.
  void Drain(Deadline deadline);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace archd::impl
