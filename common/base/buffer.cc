#include "common/base/buffer.h"

#include <sys/mman.h>

#include <memory>

namespace archd::impl {

std::string WithRoom(size_t size) {
  constexpr size_t kHugePage = 2 << 20;
  std::string bytes;
  bytes.reserve(size);
  if (void* start = bytes.data(); std::align(kHugePage, kHugePage, start, size) != nullptr)
    madvise(start, size / kHugePage * kHugePage, MADV_HUGEPAGE);
  return bytes;
}

std::string Zeros(size_t size) { return std::move(WithRoom(size).append(size, '\0')); }

std::string Narrow(std::string&& whole, std::string_view part) {
  if (part.empty()) return {};
  const size_t start = part.data() - whole.data();
  whole.resize(start + part.size());
  return std::move(whole.erase(0, start));
}

}  // namespace archd::impl
