#include "server/worker/prefault.h"

#include <sys/mman.h>

#include <cstdio>

#include "common/base/files.h"

namespace archd::impl {

void Prefault(const std::function<bool()>& interrupted) {
  constexpr size_t kStep = 2 << 20;
  // Larger mappings are reserved space, such as the heap for precompiled headers.
  constexpr size_t kMaxReadable = 128 << 20;
  constexpr size_t kMaxWritable = 48 << 20;
  const std::string maps = TryReadFile("/proc/self/maps").value_or("");
  for (const std::string_view line : Split(maps, "\n")) {
    char* start = nullptr;
    char* end = nullptr;
    char read = 0;
    char write = 0;
    if (sscanf(std::string(line).c_str(), "%p-%p %c%c", reinterpret_cast<void**>(&start),
               reinterpret_cast<void**>(&end), &read, &write) != 4)
      continue;
    if (read != 'r' ||
        static_cast<size_t>(end - start) > (write == 'w' ? kMaxWritable : kMaxReadable))
      continue;
    for (; start < end; start += kStep) {
      if (interrupted()) return;
      madvise(start, std::min<size_t>(kStep, end - start),
              write == 'w' ? MADV_POPULATE_WRITE : MADV_POPULATE_READ);
    }
  }
}

}  // namespace archd::impl
