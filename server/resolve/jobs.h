// Turns misses into stored variants.
#pragma once

#include "server/resolve/auditor.h"
#include "server/schedule/scheduler.h"
#include "server/status/metrics.h"

namespace archd::impl {

struct Miss {
  uint32_t index = 0;  // In its batch.
  Task task;           // Without `read`.
  Digest source;
  Digest file_set;
  Digest key;
  std::string token;

  StoreKey KeyOn(Shelf shelf, const Digest& digest) const { return {task.space, shelf, digest}; }
};

// The body of a record on the shelf of actions.
struct KeptAction {
  Action action;
  Digest file_set;

  static auto Fields(auto& m) { return std::tie(m.action, m.file_set); }
};

// Thread-safe.
class Jobs {
 public:
  Jobs(Tiers& store, Builder& builder, Auditor& auditor, Metrics& metrics)
      : store_(store), builder_(builder), auditor_(auditor), metrics_(metrics) {}

  // `stored` gets the label of the variant, if this call made one.
  Finish Run(const Miss& miss, Label* stored = nullptr);

  // Keeps what it takes to build the source with no client present.
  void KeepSources(const Miss& miss);

  // A kept file set, with its files in the hot tier; null if one of them is gone.
  std::shared_ptr<const FileSet> LoadFiles(const std::string& space, const Digest& file_set);

 private:
  Tiers& store_;
  Builder& builder_;
  Auditor& auditor_;
  Metrics& metrics_;
};

}  // namespace archd::impl
