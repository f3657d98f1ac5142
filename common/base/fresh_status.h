// A stat that sees what another host has just written.
//
// On NFS and its like, stat answers from a cache that may be a minute old, and only open asks the
// server. So a compiler sees an edit that stat does not.
#pragma once

#include <sys/stat.h>

#include <optional>
#include <utility>
#include <vector>

namespace archd::impl {

// Opens a file only if its file system needs that, and learns which do by one statfs for each.
// Keep one for a batch of files at most: a later mount may reuse a device number. Not thread-safe.
class FreshStatus {
 public:
  // As fstatat: `path` is relative to the descriptor `folder`, and "" means that folder itself.
  // Empty if there is no such file. That answer may itself be old if the file's folder IsRemote.
  std::optional<struct stat> Of(int folder, const char* path);
  // Always opens the file. For a name in a folder that IsRemote.
  static std::optional<struct stat> ByOpening(int folder, const char* path);
  // `device` is from an earlier answer of Of.
  bool IsRemote(dev_t device) const;

 private:
  std::vector<std::pair<dev_t, bool>> remote_;
};

}  // namespace archd::impl
