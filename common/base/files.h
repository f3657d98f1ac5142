// Files and folders.
#pragma once

#include <sys/stat.h>

#include <expected>
#include <memory>
#include <utility>

#include "common/base/error.h"
#include "common/base/field.h"
#include "common/base/paths.h"

namespace archd::impl {

// Owns a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd();

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

// What changes when a file does. A program can set mtime, but not ctime.
struct FileStamp {
  uint64_t device = 0;
  uint64_t inode = 0;
  uint64_t size = 0;
  uint64_t mtime_ns = 0;
  uint64_t ctime_ns = 0;

  static FileStamp From(const struct stat& status);
  // Empty unless `path` leads to a regular file.
  static std::optional<FileStamp> Of(const std::string& path);
  // False while another write could still get the same timestamps.
  bool Settled() const;

  bool operator==(const FileStamp&) const = default;
  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.device}, Field{2, m.inode}, Field{3, m.size}, Field{4, m.mtime_ns},
          Field{5, m.ctime_ns});
  }
};

// Throws kInvalid with the reason, or kLimit for a file of more than `limit` bytes.
std::string ReadFile(const std::string& path, uint64_t limit = UINT64_MAX);
// The error tells a missing file from one that cannot be read.
std::expected<std::string, std::errc> TryReadFile(const std::string& path);
// The rest of `file`, whose size is probably `expected`; empty on an error or past `limit` bytes.
std::optional<std::string> ReadAll(const Fd& file, uint64_t expected, uint64_t limit = UINT64_MAX);

// A nameless file in memory, such as for a child's output. Throws kInternal.
Fd MemoryFile();
// All of `file`. Its offset stays where it is, so a child may go on writing. Throws kInternal.
std::string ReadFromStart(const Fd& file);

struct Mapping {
  std::string_view bytes;
  std::shared_ptr<const void> owner;
};
// Throws kInvalid, naming `name`.
Mapping MapFile(const Fd& file, std::string_view name);

bool WriteAll(int fd, std::string_view bytes);
// Creates or overwrites a file that only its owner can read. Throws kInternal.
void WriteFile(const std::string& path, std::string_view bytes);

enum class Durability {
  kCache,    // Private, not synced: the reader checks a checksum.
  kDurable,  // Private, and survives a power cut.
  kOutput,   // A user's file, with the permissions of the umask.
};
// Readers see the old content or the new, never a part. Throws kInternal.
void ReplaceFile(const std::string& path, std::string_view bytes, Durability durability);
// ReplaceFile for a file that only saves time. A failure is logged, and gives false.
bool ReplaceCacheFile(const std::string& path, std::string_view bytes);

// Creates `path` and its missing parents, for their owner alone. Throws kInternal.
void MakeFolders(const std::string& path);
// The same, and throws kDenied if the folder is another user's; one that is open is closed.
void MakePrivateFolder(const std::string& path);
void RemoveTree(const std::string& path);
// A private folder under TMPDIR, removed with all in it. Throws kInternal.
class TemporaryTree {
 public:
  explicit TemporaryTree(std::string_view name);
  TemporaryTree(const TemporaryTree&) = delete;
  ~TemporaryTree() { RemoveTree(path_); }

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};
// The names in a folder, sorted; none if it cannot be read.
Strings ListFolder(const std::string& path);
bool IsFolder(const std::string& path);

// An exclusive lock on `path`, held until the descriptor closes. Without `wait`, the descriptor
// is invalid if someone else holds the lock. Throws kInternal.
Fd LockFile(const std::string& path, bool wait);

}  // namespace archd::impl
