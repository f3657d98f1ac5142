// What files held when they were last read. The launcher and the daemon both identify tools and
// headers with it, so they name a tool by the same digest.
#pragma once

#include "common/base/digest.h"
#include "common/base/files.h"
#include "common/base/fresh_status.h"

namespace archd::impl {

// A hash table in one file, read a bucket at a time: a launcher lives for a few milliseconds, and
// cannot load all that the others have learnt. Entries check themselves, so there is no lock.
class DigestTable {
 public:
  // With no `path`, every file is read.
  explicit DigestTable(const std::string& path);

  enum class Kind : uint64_t {
    kSource,   // SHA-256.
    kProgram,  // XXH3-128: a new runner must hash 200 MB of compilers before its first hit.
  };
  // `path` is relative to the descriptor `folder`. Empty unless it leads to a regular file.
  std::optional<Digest> Of(int folder, const char* path, Kind kind);
  // The same for a file whose `stamp` has just been taken.
  std::optional<Digest> Of(int folder, const char* path, Kind kind, const FileStamp& stamp);
  // Of all the `names` together. Lists have a NUL after each entry.
  std::optional<Digest> OfAll(int folder, const std::string& names, Kind kind);
  // Whether none of the `names` leads anywhere. A folder's own stamp moves with its entries.
  bool LacksAll(int folder, const std::string& names);

 private:
  struct Finding {
    std::optional<Digest> digest;
    bool lasts = false;  // It holds for as long as the subject is the same.
  };
  // `subject` is all that decides the answer.
  std::optional<Digest> Remember(std::string_view subject, const std::function<Finding()>& find);
  std::optional<Digest> HashProgram(const Fd& file, const FileStamp& stamp);
  // Of a regular file; for an empty `path`, of the folder itself.
  std::optional<FileStamp> StampAt(int folder, const char* path);

  FreshStatus status_;
  Fd file_;
  uint64_t host_;  // Inode numbers mean nothing on another host that shares the folder.
};

void ForEachName(const std::string& names, const auto& visit) {
  for (size_t at = 0; at < names.size(); at += strlen(&names[at]) + 1) visit(&names[at]);
}

}  // namespace archd::impl
