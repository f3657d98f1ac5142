#include "server/store/disk.h"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <filesystem>

#include "common/base/files.h"

namespace archd::impl {
namespace {

bool Readable(const Fd& file) {
  std::string piece(1 << 20, '\0');
  ssize_t count = -1;
  while (file && (count = read(file.get(), piece.data(), piece.size())) > 0) {
  }
  return count == 0;
}

}  // namespace

std::optional<DiskSpace> DiskSpace::Of(const std::string& folder) {
  struct statvfs disk{};
  if (statvfs(folder.c_str(), &disk) != 0) return std::nullopt;
  return DiskSpace{disk.f_blocks * disk.f_frsize, disk.f_bavail * disk.f_frsize};
}

bool IsAbsent(const std::string& path) {
  struct stat status{};
  return lstat(path.c_str(), &status) != 0 && errno == ENOENT;
}

bool CanWrite(const std::string& folder) {
  const std::string path = JoinPath(folder, "probe");
  const Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  if (!file) return false;
  unlink(path.c_str());
  return WriteAll(file.get(), "probe") && fdatasync(file.get()) == 0;
}

bool DiskWorks(const std::string& folder) {
  if (!CanWrite(folder) && errno != ENOSPC) return false;
  std::error_code error;
  constexpr int kSpareDescriptors = 32;  // For the files that opening the database makes.
  std::vector<Fd> held;
  for (int i = 0; i < kSpareDescriptors; ++i) {
    if (!held.emplace_back(open(folder.c_str(), O_RDONLY | O_CLOEXEC))) return false;
  }
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (IsFolder(entry->path())) continue;
    Fd file(open(entry->path().c_str(), O_RDWR | O_CLOEXEC));
    if (!Readable(file)) return false;
    if (held.size() < kMaxOpenFiles + kSpareDescriptors) held.push_back(std::move(file));
  }
  return !error;
}

}  // namespace archd::impl
