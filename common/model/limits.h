// Limits on requests and results, enforced by the daemon and checked early by clients.
#pragma once

#include <cstddef>
#include <cstdint>

namespace archd::impl::limits {

inline constexpr uint64_t kFileBytes = 128ULL << 20;
inline constexpr uint64_t kSourceBytes = 1ULL << 30;  // A main file with all its headers.
inline constexpr size_t kFiles = 20'000;              // Headers of one source.
inline constexpr size_t kPathBytes = 1024;
inline constexpr size_t kIncludeFolders = 256;
inline constexpr size_t kOptions = 4096;  // Also bounds kernel names.
inline constexpr size_t kOptionBytes = 64 << 10;
inline constexpr size_t kBatch = 10'000;  // Actions in a call; clients split larger batches.
inline constexpr uint64_t kImageBytes = 512ULL << 20;
inline constexpr size_t kLogBytes = 16 << 20;
inline constexpr size_t kLinks = 256;  // Of a published package.
inline constexpr size_t kNoteBytes = 1 << 20;
inline constexpr int kRequestBytes = 160 << 20;  // One message to the daemon.

}  // namespace archd::impl::limits
