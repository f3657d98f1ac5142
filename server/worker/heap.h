// Backs NVRTC's heap for precompiled headers with huge pages.
//
// NVRTC maps a header into that heap in thousands of private pieces, and then spends a third of the
// compile in page faults. The worker has an mmap of its own, which reads each piece in instead.
#pragma once

#include <cstddef>
#include <functional>

namespace archd::impl {

inline constexpr size_t kHeapBytes = 1 << 30;  // CuTe overflows the default of 256 MiB.

// In a job's process, before it compiles. Without huge pages, it changes nothing.
void UseHugeHeap();
// Gets zeroed pages ready for the next header, until `interrupted` says otherwise.
void PrefaultHeap(size_t bytes, const std::function<bool()>& interrupted);
// For a job that has no header.
void DropHeap();
size_t HeapBytesUsed();

}  // namespace archd::impl
