// Writes the line of each request from a thread of its own, so that no reply waits for the log.
#pragma once

#include <unistd.h>

#include "common/base/files.h"
#include "common/base/periodic.h"

namespace archd::impl {

// Thread-safe.
class RequestLog {
 public:
  ~RequestLog() { Flush(); }

  void Add(LogFields fields) {
    if (!Logs(Level::kInfo)) return;
    const std::lock_guard lock(mutex_);
    if (waiting_.empty()) writer_.Wake();
    if (waiting_.size() < kMaxWaiting) {
      waiting_.emplace_back(UnixMillis(), std::move(fields));
    } else {
      ++dropped_;
    }
  }

 private:
  static constexpr size_t kMaxWaiting = 50'000;  // Reached only if nobody reads standard error.

  void Flush() {
    std::unique_lock lock(mutex_);
    const auto requests = std::exchange(waiting_, {});
    const uint64_t dropped = std::exchange(dropped_, 0);
    lock.unlock();
    std::string text;
    for (const auto& [time, fields] : requests)
      text += LogLine(Level::kInfo, "request", fields, time);
    WriteAll(STDERR_FILENO, text);
    if (dropped != 0) Log(Level::kWarn, "request lines dropped", {{"count", dropped}});
  }

  std::mutex mutex_;
  std::vector<std::pair<uint64_t, LogFields>> waiting_;
  uint64_t dropped_ = 0;
  Periodic writer_{Seconds(60), [this] {
                     std::this_thread::sleep_for(Millis(20));  // Lets a burst gather.
                     Flush();
                   }};
};

}  // namespace archd::impl
