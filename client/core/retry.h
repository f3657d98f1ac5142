// What every front end does about a daemon that does not answer. A caller that needs the daemon
// backs off and tries again. One that can do without it pauses its calls, so that the wait is paid
// once and not for each compile or image.
#pragma once

#include <atomic>
#include <optional>

#include "common/base/clock.h"
#include "common/base/error.h"

namespace archd::impl {

// Only kUnavailable is worth another try.
class Backoff {
 public:
  // Waits before the next try. False, at once, if that would not be of use or start by `limit`.
  bool Await(const Error& error, Deadline limit);

 private:
  Millis delay_{10};
};

// Thread-safe.
class Pause {
 public:
  // With a `file`, the pause holds for all processes that name it.
  explicit Pause(std::string file = "") : file_(std::move(file)) {}

  // Why calls are paused, if they are.
  std::optional<std::string> Reason() const;
  // Begins one if a call that started at `start` has found the daemon away.
  void Note(const Error& error, Clock::time_point start);

 private:
  const std::string file_;
  std::atomic<Deadline> until_;
};

}  // namespace archd::impl
