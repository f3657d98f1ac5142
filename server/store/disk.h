// The state of the file system under the store.
#pragma once

#include <algorithm>
#include <optional>

#include "common/base/text.h"

namespace archd::impl {

struct DiskSpace {
  uint64_t total_bytes = 0;
  uint64_t free_bytes = 0;

  static std::optional<DiskSpace> Of(const std::string& folder);
  // What the database needs free to work.
  uint64_t Reserve() const { return std::min<uint64_t>(128 << 20, total_bytes / 16); }
};

// How many files the database keeps open.
inline constexpr size_t kMaxOpenFiles = 512;

// True only if there is known to be no such name. A dangling link is not absent: what it leads to
// may be on a disk that is not mounted yet.
bool IsAbsent(const std::string& path);

// True if a file can be written and synced there. Sets errno.
bool CanWrite(const std::string& folder);

// True if every file in `folder` can be read to its end, as many held open as the database needs,
// and a new one written and synced. Only then is a database that does not work known to be damaged:
// RocksDB reports some failed system calls as corruption. A full disk passes, since emptying a
// damaged database is what makes room.
bool DiskWorks(const std::string& folder);

}  // namespace archd::impl
