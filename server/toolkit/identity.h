// Identifies a toolkit by content, and notices when that content changes.
#pragma once

#include "common/base/files.h"
#include "server/toolkit/layout.h"

namespace archd::impl {

// The kernel queues a change to a local file before the call that made it returns, so its events
// alone are exact there. Network file systems and new mounts need a look.
enum class Scrutiny {
  kEvents,      // One system call; for every request.
  kBinaries,    // A dozen; after every compile.
  kEverything,  // One for each header; every minute.
};

// Thread-safe.
class ToolkitIdentity {
 public:
  // Hashes the binaries and every header, with the help of the memo at `memo_path`.
  ToolkitIdentity(const ToolkitFiles& files, const std::string& memo_path);

  const std::vector<ToolkitPart>& parts() const { return parts_; }
  const Digest& digest() const { return digest_; }

  bool Unchanged(Scrutiny scrutiny) const;

 private:
  using Visitor =
      std::function<void(const std::string& path, const std::string& name, const FileStamp&)>;
  // Visits the files under `folders`, and returns a digest of their stamps.
  Digest Walk(const Strings& folders, bool watch, const Visitor& visit) const;
  void Watch(const std::string& path, uint32_t events) const;
  void WatchWayTo(const std::string& path, int links_left = 4) const;

  Fd changes_;  // inotify; never read, so that it stays readable after the first change.
  mutable bool all_watched_ = true;
  std::vector<std::pair<std::string, std::optional<FileStamp>>> binaries_;
  std::vector<std::pair<Strings, Digest>> trees_;
  std::vector<ToolkitPart> parts_;
  Digest digest_;
};

}  // namespace archd::impl
