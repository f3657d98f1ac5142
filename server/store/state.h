// The store's folder, and the small files in it that are not a cache.
//
//   FORMAT   "archd store 1"; also the lock
//   state/   tokens, the certificate, the epochs and what a replica keeps of its farm; two copies
//   cache/   RocksDB, which may be emptied at any time
//   memo/    digests of toolkit files and a count of crashes, likewise
#pragma once

#include "common/base/files.h"

namespace archd::impl {

class StoreFolder {
 public:
  // Creates or opens the folder and locks it. Throws kUnavailable if another daemon has it, and
  // kInvalid if it holds something else or a newer format.
  explicit StoreFolder(const std::string& path);

  const std::string& path() const { return path_; }
  std::string cache() const { return path_ + "/cache"; }
  std::string memo() const { return path_ + "/memo"; }

  // False only if the store at `path` is known to have no such file.
  static bool MayHold(const std::string& path, const std::string& name);

  // Empty only if both copies are missing. One damaged copy is repaired from the other. Throws
  // kInvalid if a copy cannot be read or none is whole, and then changes nothing.
  std::optional<std::string> Read(const std::string& name) const;
  // Durable on return. Throws kInternal, and then the old content or the new stands, whole.
  void Write(const std::string& name, std::string_view content) const;

 private:
  std::string path_;
  Fd lock_;
};

}  // namespace archd::impl
