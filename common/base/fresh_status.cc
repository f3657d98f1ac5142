#include "common/base/fresh_status.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>

#include "common/base/files.h"

namespace archd::impl {
namespace {

constexpr uint32_t kZfs = 0x2fc12fc1;
constexpr uint32_t kBcachefs = 0xca451a4e;

// Only this kernel writes to these. A file system that is not listed counts as remote.
constexpr auto kLocalFileSystems =
    std::to_array<uint32_t>({EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC,
                             kZfs, kBcachefs, TMPFS_MAGIC, RAMFS_MAGIC, OVERLAYFS_SUPER_MAGIC,
                             SQUASHFS_MAGIC, EROFS_SUPER_MAGIC_V1, PROC_SUPER_MAGIC, SYSFS_MAGIC});

Fd OpenAt(int folder, const char* path, int flags) {
  return Fd(openat(folder, *path == 0 ? "." : path, flags | O_CLOEXEC));
}

bool IsOnLocalFileSystem(int folder, const char* path) {
  struct statfs system{};
  return fstatfs(OpenAt(folder, path, O_PATH).get(), &system) == 0 &&
         std::ranges::count(kLocalFileSystems, static_cast<uint32_t>(system.f_type)) != 0;
}

}  // namespace

std::optional<struct stat> FreshStatus::Of(int folder, const char* path) {
  struct stat status{};
  if (fstatat(folder, path, &status, AT_EMPTY_PATH) != 0) return std::nullopt;
  if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)) return status;
  if (std::ranges::count(remote_, status.st_dev, &std::pair<dev_t, bool>::first) == 0)
    remote_.emplace_back(status.st_dev, !IsOnLocalFileSystem(folder, path));
  return IsRemote(status.st_dev) ? ByOpening(folder, path) : status;
}

std::optional<struct stat> FreshStatus::ByOpening(int folder, const char* path) {
  struct stat status{};
  const Fd file = OpenAt(folder, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
  if (!file) {
    // A folder may be searched and not read, and an unreadable file still exists.
    if (errno == ENOENT || fstatat(folder, path, &status, AT_EMPTY_PATH) != 0) return std::nullopt;
    return status;
  }
  // FUSE reads the new content after an open, but keeps the old attributes until it is told.
  struct statx synced{};
  statx(file.get(), "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_BASIC_STATS, &synced);
  if (fstat(file.get(), &status) != 0) return std::nullopt;
  return status;
}

bool FreshStatus::IsRemote(dev_t device) const {
  return std::ranges::count(remote_, std::pair(device, true)) != 0;
}

}  // namespace archd::impl
