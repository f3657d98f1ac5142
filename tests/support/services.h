// Other people's servers, started on loopback for a test or a benchmark.
#pragma once

#include "tests/support/world.h"

namespace archd::impl::test {

// A port that was free a moment ago.
uint16_t FreePort();

class Service {
 public:
  // Returns once `command` accepts connections on `port`.
  Service(uint16_t port, Strings command, Strings environment = {});

  void Start();
  void Kill() { process_ = nullptr; }
  void Signal(int signal) const { kill(process_->pid(), signal); }
  uint16_t port() const { return port_; }

 private:
  uint16_t port_;
  Strings command_;
  Strings environment_;
  std::unique_ptr<Process> process_;
};

class RedisServer : public Service {
 public:
  explicit RedisServer(std::string password = "", uint16_t port = FreePort());

  std::string url() const;
  // What redis-cli prints.
  std::string Ask(const Strings& words) const;

 private:
  std::string password_;
};

}  // namespace archd::impl::test
