// The daemon's toolkits, kept in step with the disk.
#pragma once

#include "common/base/periodic.h"
#include "common/base/pool.h"
#include "server/toolkit/toolkit.h"

namespace archd::impl {

struct ToolkitSet {
  std::vector<std::shared_ptr<const Toolkit>> toolkits;  // Newest first.
  Digest digest;
};

// Thread-safe.
class Toolkits {
 public:
  // Starts to examine the toolkits in the background.
  Toolkits(std::vector<ToolkitSource> sources, ToolkitSettings settings);

  // The toolkits as they are now. After a change, this waits until they have been examined.
  std::shared_ptr<const ToolkitSet> Current();
  // The same, but null in place of waiting; `wake` is then called when that is over.
  std::shared_ptr<const ToolkitSet> TryCurrent(const Wake& wake);
  // As last examined, without waiting; null at first.
  std::shared_ptr<const ToolkitSet> Known();
  // Starts the fork server of the newest toolkit, so that the first miss does not wait for it.
  void WarmUp();
  void StopWorkers();

 private:
  using Future = std::shared_future<std::shared_ptr<const ToolkitSet>>;
  std::shared_ptr<const ToolkitSet> ExamineAll(const ToolkitSet& old);
  void Refresh(std::shared_ptr<const ToolkitSet> old);

  const std::vector<ToolkitSource> sources_;
  const ToolkitSettings settings_;
  std::mutex mutex_;
  std::shared_ptr<const ToolkitSet> known_;
  Future current_;
  uint64_t refreshes_ = 0;
  std::vector<Wake> wakes_;
  Pool examiner_{1};
  Periodic recheck_;
};

}  // namespace archd::impl
