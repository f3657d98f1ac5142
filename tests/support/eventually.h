// Waiting for something that another thread or process does.
#pragma once

#include <functional>
#include <thread>

#include "common/base/clock.h"

namespace archd::impl::test {

// Polls `condition`. False if it never held.
inline bool Eventually(const std::function<bool()>& condition, Millis patience = Seconds(60)) {
  for (const Deadline deadline = Clock::now() + patience; !condition();) {
    if (Clock::now() > deadline) return false;
    std::this_thread::sleep_for(Millis(10));
  }
  return true;
}

}  // namespace archd::impl::test
