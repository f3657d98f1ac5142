#include "server/resolve/stored_actions.h"

#include "common/model/record.h"

namespace archd::impl {

std::optional<ActionResult> ReadActionResult(const StoreKey& key, const RecordReader& read) {
  const std::optional<std::string> record = read(key);
  if (!record) return {};
  auto result = Decode<ActionResult>(BodyOf(*record));
  result.by_daemon = key.kind == EntryKind::kResults;
  for (ActionResult::Output& output : result.outputs) {
    output.record = read({key.name_space, EntryKind::kBlobs, output.digest}).value_or("");
    if (output.record.empty()) return {};
  }
  return result;
}

void WriteActionResult(TieredStore& store, const StoreKey& key, ActionResult result,
                       const EntryMetadata& metadata) {
  for (ActionResult::Output& output : result.outputs) {
    const StoreKey blob{key.name_space, EntryKind::kBlobs, output.digest};
    // One that is there may be a source's file, which a purge of this source must not take.
    if (!store.hot().Has(blob)) store.Put(blob, output.record, metadata);
    output.record.clear();
  }
  store.Put(key, SealRecord(key.digest, 0, Encode(result), Packing::kPlain), metadata);
}

std::optional<ActionResult> StoredActions::Find(const Digest& key) {
  auto result = ReadActionResult({name_space_, EntryKind::kResults, key},
                                 [this](const StoreKey& entry) { return store_.hot().Get(entry); });
  if (result) metrics_.CountActionHit();
  return result;
}

void StoredActions::Store(const Digest& key, ActionResult result) {
  // The key names the tool as it was when the toolkit was examined.
  if (!toolkit_->Unchanged(Scrutiny::kBinaries)) return;
  WriteActionResult(store_, {name_space_, EntryKind::kResults, key}, std::move(result), metadata_);
}

}  // namespace archd::impl
