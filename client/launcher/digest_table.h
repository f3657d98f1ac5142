// What files held when they were last read, shared by all of a user's launchers.
#pragma once

#include "common/base/digest.h"
#include "common/base/files.h"

namespace archd::impl::launcher {

// A hash table in one file, read a bucket at a time: a launcher lives for a few milliseconds, and
// cannot load all that the others have learnt. Entries check themselves, so there is no lock.
class DigestTable {
 public:
  // With no `folder`, every file is read.
  explicit DigestTable(const std::string& folder);

  enum class Kind : uint64_t {
    kSource,   // SHA-256.
    kProgram,  // XXH3-128: a new runner must hash 200 MB of compilers before its first hit.
  };
  // `path` is relative to the descriptor `folder`. Empty unless it leads to a regular file.
  std::optional<Digest> Of(int folder, const char* path, Kind kind);
  // Throws Uncached.
  Digest Require(const std::string& path, Kind kind);

 private:
  struct Subject {
    FileStamp stamp;
    Kind kind;
    uint64_t piece = 0;  // From 1; or the whole file.
  };
  // From the table; or from `compute`, and then kept if `file` has not changed meanwhile.
  std::optional<Digest> Remember(const Subject& subject, const Fd& file,
                                 const std::function<std::optional<Digest>()>& compute);
  std::optional<Digest> HashProgram(const Fd& file, const FileStamp& stamp);

  Fd file_;
  uint64_t host_;  // Inode numbers mean nothing on another host that shares the folder.
};

}  // namespace archd::impl::launcher
