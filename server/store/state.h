// The store's folder, and the small files in it that are not a cache.
//
//   FORMAT   "archd store 1"; also the lock
//   state/   tokens, the certificate and the epoch, each in two copies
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

  // Empty if it was never written, or if both copies are damaged; those are then set aside.
  std::optional<std::string> Read(const std::string& name) const;
  // Durable on return. Throws kInternal, and then the old content stands.
  void Write(const std::string& name, std::string_view content) const;

 private:
  std::string path_;
  Fd lock_;
};

}  // namespace archd::impl
