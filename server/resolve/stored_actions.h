// The results of tools in the daemon's store. Their outputs are in its content store.
#pragma once

#include "common/action/action_cache.h"
#include "server/farm/tiered_store.h"
#include "server/status/metrics.h"
#include "server/toolkit/toolkit.h"

namespace archd::impl {

using RecordReader = std::function<std::optional<std::string>(const StoreKey&)>;

// With the record of each output. Empty if it or one of those is missing.
std::optional<ActionResult> ReadActionResult(const StoreKey& key, const RecordReader& read);
// The outputs' records must hold what their digests say.
void WriteActionResult(TieredStore& store, const StoreKey& key, ActionResult result,
                       const EntryMetadata& metadata);

// The cache for the tools of one job. It serves only what the daemon itself ran, and never waits
// for the bucket.
class StoredActions : public ActionCache {
 public:
  StoredActions(TieredStore& store, Metrics& metrics, std::shared_ptr<const Toolkit> toolkit,
                std::string name_space, EntryMetadata metadata)
      : store_(store),
        metrics_(metrics),
        toolkit_(std::move(toolkit)),
        name_space_(std::move(name_space)),
        metadata_(std::move(metadata)) {}

 private:
  std::optional<ActionResult> Find(const Digest& key) override;
  void Store(const Digest& key, ActionResult result) override;

  TieredStore& store_;
  Metrics& metrics_;
  const std::shared_ptr<const Toolkit> toolkit_;
  const std::string name_space_;
  const EntryMetadata metadata_;
};

}  // namespace archd::impl
