// Lets time pass for a local cache, without waiting.
#pragma once

#include <filesystem>

#include "common/base/process.h"
#include "tests/support/eventually.h"

namespace archd::impl::test {

// Makes every file of the present node's cache older. A negative `time` sets the clock back.
inline void AgeLocalCache(std::chrono::minutes time = std::chrono::minutes(5)) {
  namespace fs = std::filesystem;
  for (const auto& entry : fs::recursive_directory_iterator(GetEnv("ARCHD_CACHE_DIR"))) {
    if (entry.is_regular_file()) fs::last_write_time(entry, fs::last_write_time(entry) - time);
  }
}

// On a busy machine the daemon may miss the 100 ms that a warm start gives it. The agent then
// finishes the check, and a later start has its result.
inline bool Soon(const std::function<bool()>& condition) {
  return Eventually(condition, Seconds(15));
}

}  // namespace archd::impl::test
