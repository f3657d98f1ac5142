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
  Digest key;
  std::string token;

  StoreKey KeyOn(EntryKind kind, const Digest& digest) const {
    return {task.name_space, kind, digest};
  }
};

// The body of a record of the kind kActions.
struct KeptAction {
  Action action;
  Digest file_set;

  static void Fields(auto& m, auto visit) { visit(Field{1, m.action}, Field{2, m.file_set}); }
};

// Thread-safe.
class Jobs {
 public:
  Jobs(TieredStore& store, Builder& builder, Auditor& auditor, Metrics& metrics)
      : store_(store), builder_(builder), auditor_(auditor), metrics_(metrics) {}

  // `stored` gets the metadata of the variant, if this call made one.
  JobResult Run(const Miss& miss, EntryMetadata* stored = nullptr);

  // Keeps what it takes to build the source with no client present.
  void KeepSources(const Miss& miss);

  // A kept file set, with its files in the hot tier; null if one of them is gone.
  std::shared_ptr<const FileSet> LoadFiles(const std::string& name_space, const Digest& file_set);

 private:
  TieredStore& store_;
  Builder& builder_;
  Auditor& auditor_;
  Metrics& metrics_;
};

}  // namespace archd::impl
