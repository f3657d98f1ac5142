// What the clients of S3 and Redis have in common: addresses, and knowing whether it answers.
#pragma once

#include <atomic>

#include "common/base/text.h"

namespace archd::impl {

struct Url {
  std::string scheme;
  std::string user;
  std::string password;
  std::string host;
  int port = -1;
  std::string path;  // With no slash at either end.

  // Throws kInvalid, naming `flag` and not the text, which may hold a password.
  static Url Parse(const std::string& text, std::string_view flag);
  std::string Authority() const { return port < 0 ? host : Format("{}:{}", host, port); }
};

// Requests do not wait for a service that is down; a chore in the background finds it up again.
class Health {
 public:
  explicit Health(std::string name) : name_(std::move(name)) {}

  bool up() const { return up_; }
  uint64_t requests() const { return requests_; }
  uint64_t faults() const { return faults_; }

  void Answered();
  // Throws kUnavailable.
  [[noreturn]] void Failed(std::string_view reason, bool down = true);

 private:
  const std::string name_;
  std::atomic<bool> up_ = true;
  std::atomic<uint64_t> requests_ = 0;
  std::atomic<uint64_t> faults_ = 0;
  std::atomic<uint64_t> last_complaint_ = 0;
};

}  // namespace archd::impl
