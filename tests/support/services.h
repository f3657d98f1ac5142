// Other people's servers, started on loopback for a test or a benchmark.
#pragma once

#include <atomic>
#include <mutex>
#include <thread>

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

// It has an empty bucket named "farm".
class MinioServer : public Service {
 public:
  explicit MinioServer(const std::string& folder, uint16_t port = FreePort());

  static std::string Url(uint16_t port) { return Format("http://127.0.0.1:{}/farm", port); }
  std::string url() const { return Url(port()); }
  static Strings Credentials() {
    return {"AWS_ACCESS_KEY_ID=tester", "AWS_SECRET_ACCESS_KEY=se/cr+et12"};
  }
};

// A line to a port on loopback, which can be slow, or cut so that nothing passes and nobody is
// told.
class Line {
 public:
  explicit Line(uint16_t to, Millis delay = {});
  ~Line();

  uint16_t port() const { return port_; }
  void Cut(bool cut = true) { cut_ = cut; }
  // Ends the connections that there are, with what is on its way.
  void HangUp() { hanging_up_ = true; }
  // Shows `tap` what clients send, before it passes. Null for none.
  void Tap(std::function<void(std::string_view)> tap);

 private:
  void Carry(const Fd& from, const Fd& to, bool from_client);

  const uint16_t port_ = FreePort();
  const Millis delay_;  // Of each round trip.
  std::atomic<bool> cut_ = false;
  std::atomic<bool> hanging_up_ = false;
  std::atomic<bool> closing_ = false;
  std::mutex tap_mutex_;
  std::function<void(std::string_view)> tap_;
  std::jthread accepting_;
};

// An HTTP server that answers requests with these bodies in turn, and with the last one from then
// on.
class CannedServer {
 public:
  explicit CannedServer(Strings bodies);

  uint16_t port() const { return port_; }
  // The first line of each.
  Strings requests() const;

 private:
  const uint16_t port_ = FreePort();
  mutable std::mutex mutex_;
  Strings requests_;
  std::jthread serving_;
};

}  // namespace archd::impl::test
