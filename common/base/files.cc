#include "common/base/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <filesystem>
#include <memory>

#include "common/base/attempt.h"
#include "common/base/buffer.h"
#include "common/base/clock.h"

namespace archd::impl {
Fd::~Fd() {
  if (fd_ >= 0) close(fd_);
}

FileStamp FileStamp::From(const struct stat& status) {
  return {status.st_dev, status.st_ino, static_cast<uint64_t>(status.st_size),
          Nanoseconds(status.st_mtim), Nanoseconds(status.st_ctim)};
}

std::optional<FileStamp> FileStamp::Of(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return From(status);
}

bool FileStamp::Settled() const {
  // Kernels stamp files from a clock that ticks every 1 to 10 ms; some file systems keep seconds.
  const uint64_t granularity_ms = ctime_ns % kSecondNs == 0 ? 2500 : 50;
  return ctime_ns / 1'000'000 + granularity_ms < UnixMillis();
}

std::optional<std::string> ReadAll(const Fd& file, uint64_t expected, uint64_t limit) {
  std::string bytes = Zeros(expected + 1);
  size_t size = 0;
  while (size <= limit) {
    if (size == bytes.size()) bytes.resize(size * 2 + 4096);
    const ssize_t count = read(file.get(), bytes.data() + size, bytes.size() - size);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return std::nullopt;
    size += count;
    // A read that stops short at the expected size has met the end; that saves a system call.
    if (count == 0 || size == expected) {
      bytes.resize(size);
      return bytes;
    }
  }
  errno = EFBIG;
  return std::nullopt;
}

std::string ReadFile(const std::string& path, uint64_t limit) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0) FailErrno(Code::kInvalid, "cannot read {}", path);
  if (static_cast<uint64_t>(status.st_size) > limit) {
    Fail(Code::kLimit, "{} has {}; the limit on file size is {}", path, FormatSize(status.st_size),
         FormatSize(limit));
  }
  auto bytes = ReadAll(file, status.st_size, limit);
  if (!bytes) FailErrno(Code::kInvalid, "cannot read {}", path);
  return std::move(*bytes);
}

std::expected<std::string, std::errc> TryReadFile(const std::string& path) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (struct stat status{}; file && fstat(file.get(), &status) == 0) {
    if (auto bytes = ReadAll(file, status.st_size)) return std::move(*bytes);
  }
  return std::unexpected(static_cast<std::errc>(errno));
}

Fd MemoryFile() {
  Fd file(memfd_create("archd", MFD_CLOEXEC));
  if (!file) FailErrno(Code::kInternal, "cannot make a file in memory");
  return file;
}

std::string ReadFromStart(const Fd& file) {
  struct stat status{};
  fstat(file.get(), &status);
  std::string bytes = Zeros(status.st_size);
  if (pread(file.get(), bytes.data(), bytes.size(), 0) != status.st_size)
    FailErrno(Code::kInternal, "cannot read a file in memory");
  return bytes;
}

Mapping MapFile(const Fd& file, std::string_view name) {
  const size_t size = lseek(file.get(), 0, SEEK_END);
  if (size == 0) return {};
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  if (start == MAP_FAILED) FailErrno(Code::kInvalid, "cannot read {}", name);
  return {{static_cast<const char*>(start), size},
          std::shared_ptr<void>(start, [size](void* address) { munmap(address, size); })};
}

bool WriteAll(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(fd, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return false;
    bytes.remove_prefix(count);
  }
  return true;
}

void WriteFile(const std::string& path, std::string_view bytes) {
  const Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  if (!file || !WriteAll(file.get(), bytes)) FailErrno(Code::kInternal, "cannot write {}", path);
}

void ReplaceFile(const std::string& path, std::string_view bytes, Durability durability) {
  const bool durable = durability == Durability::kDurable;
  const std::string folder(FolderOf(path));
  // The clock tells apart hosts and containers that share the folder and a thread id.
  const std::string draft =
      JoinPath(folder, Format(".draft-{}-{}", gettid(), Clock::now().time_since_epoch().count()));
  const Fd file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                     durability == Durability::kOutput ? 0666 : 0600));
  if (!file || !WriteAll(file.get(), bytes) || (durable && fsync(file.get()) != 0) ||
      rename(draft.c_str(), path.c_str()) != 0) {
    const int number = errno;
    if (file) unlink(draft.c_str());
    errno = number;
    FailErrno(Code::kInternal, "cannot write {}", path);
  }
  if (!durable) return;
  const Fd parent(open(JoinPath(folder, ".").c_str(), O_RDONLY | O_CLOEXEC));
  // Some file systems cannot sync a folder, and say so with EINVAL.
  if (!parent || (fsync(parent.get()) != 0 && errno != EINVAL))
    FailErrno(Code::kInternal, "cannot sync the folder of {}", path);
}

bool ReplaceCacheFile(const std::string& path, std::string_view bytes) {
  return Attempt("write a cache file", [&] { ReplaceFile(path, bytes, Durability::kCache); })
      .has_value();
}

void MakeFolders(const std::string& path) {
  if (path.empty() || mkdir(path.c_str(), 0700) == 0 || errno == EEXIST) return;
  if (errno == ENOENT) {
    MakeFolders(std::string(FolderOf(path)));
    if (mkdir(path.c_str(), 0700) == 0 || errno == EEXIST) return;
  }
  FailErrno(Code::kInternal, "cannot create {}", path);
}

void MakePrivateFolder(const std::string& path) {
  struct stat link{};
  struct stat status{};
  if (lstat(path.c_str(), &link) != 0) MakeFolders(path);
  if (lstat(path.c_str(), &link) != 0 || stat(path.c_str(), &status) != 0) {
    FailErrno(Code::kInternal, "cannot use {}", path);
  }
  if (!S_ISDIR(status.st_mode)) Fail(Code::kInvalid, "{} is not a folder", path);
  // Whoever owns a symbolic link can point it elsewhere later.
  if (status.st_uid != geteuid() || (link.st_uid != geteuid() && link.st_uid != 0)) {
    Fail(Code::kDenied, "{} belongs to another user", path);
  }
  if ((status.st_mode & 077) != 0 && chmod(path.c_str(), 0700) != 0) {
    FailErrno(Code::kDenied, "cannot close {} to other users", path);
  }
}

void RemoveTree(const std::string& path) {
  std::error_code ignored;
  std::filesystem::remove_all(path, ignored);
}

TemporaryTree::TemporaryTree(std::string_view name) {
  const char* folder = getenv("TMPDIR");
  path_ = Format("{}/{}-XXXXXX", folder == nullptr || *folder == 0 ? "/tmp" : AbsolutePath(folder),
                 name);
  if (mkdtemp(path_.data()) == nullptr) FailErrno(Code::kInternal, "cannot create {}", path_);
}

Strings ListFolder(const std::string& path) {
  Strings names;
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(path.c_str()), closedir);
  while (const dirent* entry = folder ? readdir(folder.get()) : nullptr) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  std::sort(names.begin(), names.end());
  return names;
}

bool IsFolder(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

Fd LockFile(const std::string& path, bool wait) {
  Fd file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!file) FailErrno(Code::kInternal, "cannot open {}", path);
  while (flock(file.get(), LOCK_EX | (wait ? 0 : LOCK_NB)) != 0) {
    if (errno == EWOULDBLOCK) return {};
    if (errno != EINTR) FailErrno(Code::kInternal, "cannot lock {}", path);
  }
  return file;
}

}  // namespace archd::impl
