#include "server/worker/heap.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/base/files.h"

namespace archd::impl {
namespace {

constexpr size_t kHugePage = 2 << 20;

char* heap = nullptr;
bool huge = false;
size_t used = 0;
size_t ready = 0;

bool ReadIn(char* place, size_t size, int file, off_t offset) {
  if (!huge || place < heap || place + size > heap + kHeapBytes) return false;
  const ssize_t got = pread(file, place, size, offset);
  used = std::max<size_t>(used, place + size - heap);
  return got == static_cast<ssize_t>(size);
}

}  // namespace

void UseHugeHeap() {
  const std::string modes =
      TryReadFile("/sys/kernel/mm/transparent_hugepage/enabled").value_or("[never]");
  huge = heap != nullptr && !modes.contains("[never]") &&
         madvise(heap, kHeapBytes, MADV_HUGEPAGE) == 0;
}

void PrefaultHeap(size_t bytes, const std::function<bool()>& interrupted) {
  for (; huge && ready < std::min(bytes, kHeapBytes) && !interrupted(); ready += kHugePage) {
    madvise(heap + ready, kHugePage, MADV_POPULATE_WRITE);
    madvise(heap + ready, kHugePage, MADV_FREE);  // The kernel may take it back.
  }
}

void DropHeap() {
  if (ready == 0) return;
  madvise(heap, ready, MADV_DONTNEED);
  WriteAll(Fd(open("/proc/self/clear_refs", O_WRONLY | O_CLOEXEC)).get(), "5");  // Peak memory.
}

size_t HeapBytesUsed() { return used; }

}  // namespace archd::impl

// ThreadSanitizer calls this before it has started.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("default"), gnu::no_sanitize("thread")]] void* mmap(
    void* place, size_t size, int rights, int flags, int file, off_t offset) noexcept {
  using namespace archd::impl;
  if (flags == (MAP_PRIVATE | MAP_FIXED) && rights == (PROT_READ | PROT_WRITE) &&
      ReadIn(static_cast<char*>(place), size, file, offset))
    return place;
  const intptr_t address = syscall(SYS_mmap, place, size, rights, flags, file, offset);
  auto* mapped = reinterpret_cast<char*>(address);  // NOLINT(performance-no-int-to-ptr)
  if (heap == nullptr && size == kHeapBytes && mapped != MAP_FAILED) heap = mapped;
  return mapped;
}
