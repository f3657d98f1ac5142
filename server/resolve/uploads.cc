#include "server/resolve/uploads.h"

#include "common/model/record.h"

namespace archd::impl {

StoreKey KeepFileSet(TieredStore& store, const Miss& miss) {
  StoreKey key = miss.KeyOn(EntryKind::kFileSets, miss.task.file_set);
  if (store.hot().Has(key)) return key;
  EntryMetadata metadata{.token = miss.token};
  for (const File& file : miss.task.files->files) {
    if (!file.is_folder())
      metadata.keeps.push_back(miss.KeyOn(EntryKind::kBlobs, file.digest).Bytes());
  }
  store.Put(key, SealRecord(key.digest, 0, Encode(*miss.task.files), Packing::kZstd), metadata);
  return key;
}

void NoteUploads(TieredStore& store, const Miss& miss) {
  const StoreKey note = miss.KeyOn(EntryKind::kUploads, miss.source);
  if (store.hot().Has(note)) return;
  const Task& task = miss.task;
  store.Put(note, SealRecord(note.digest, 0, "", Packing::kPlain),
            {.source = task.action.name,
             .token = miss.token,
             .keeps = {miss.KeyOn(EntryKind::kBlobs, task.action.main).Bytes(),
                       miss.KeyOn(EntryKind::kFileSets, task.file_set).Bytes()}});
  KeepFileSet(store, miss);
}

}  // namespace archd::impl
