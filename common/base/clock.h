// Time, for deadlines and for what is stored.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

namespace archd::impl {

using Clock = std::chrono::steady_clock;
using Deadline = Clock::time_point;
using Millis = std::chrono::milliseconds;
using Seconds = std::chrono::seconds;

inline constexpr Deadline kNever = Deadline::max();

inline constexpr uint64_t kSecondNs = 1'000'000'000;
inline uint64_t Nanoseconds(const timespec& time) { return time.tv_sec * kSecondNs + time.tv_nsec; }

inline uint64_t UnixMillis() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::duration_cast<Millis>(now).count();
}
inline uint64_t UnixSeconds() { return UnixMillis() / 1000; }

inline uint64_t MillisSince(Clock::time_point start) {
  return std::chrono::duration_cast<Millis>(Clock::now() - start).count();
}

// A time-out for poll(): 0 once the deadline has passed, and at most a day.
inline int MillisUntil(Deadline deadline) {
  const int64_t left = std::chrono::ceil<Millis>(deadline - Clock::now()).count();
  return static_cast<int>(std::clamp<int64_t>(left, 0, 86'400'000));
}

}  // namespace archd::impl
