// Takes the place of libc's time() in a worker, so that NVRTC's __DATE__ and __TIME__ follow
// SOURCE_DATE_EPOCH as nvcc's do.
#include <ctime>

#include "common/base/text.h"
#include "common/model/options.h"

extern "C" [[gnu::visibility("default")]] time_t time(time_t* timer) noexcept {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  if (const char* fixed = getenv(archd::impl::kSourceDateVariable))
    now.tv_sec = static_cast<time_t>(archd::impl::ParseNumber(fixed).value_or(0));
  if (timer != nullptr) *timer = now.tv_sec;
  return now.tv_sec;
}
