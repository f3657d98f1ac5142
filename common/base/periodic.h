// Runs a chore on its own thread, at an interval or when woken.
#pragma once

#include <condition_variable>
#include <functional>
#include <thread>

#include "common/base/clock.h"
#include "common/base/log.h"

namespace archd::impl {

// Declare it last, so that it stops before what the chore uses is destroyed.
class Periodic {
 public:
  Periodic(Millis interval, std::function<void()> chore)
      : thread_([this, interval, chore = std::move(chore)](const std::stop_token& stop) {
          while (Sleep(interval, stop)) {
            try {
              chore();
            } catch (const std::exception& error) {
              Log(Level::kError, "chore failed", {{"reason", error.what()}});
            }
          }
        }) {}

  void Wake() {
    const std::lock_guard lock(mutex_);
    woken_ = true;
    wake_.notify_one();
  }

 private:
  bool Sleep(Millis interval, const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    wake_.wait_for(lock, stop, interval, [this] { return woken_; });
    woken_ = false;
    return !stop.stop_requested();
  }

  std::mutex mutex_;
  std::condition_variable_any wake_;
  bool woken_ = false;
  std::jthread thread_;
};

}  // namespace archd::impl
