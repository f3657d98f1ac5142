#include "server/resolve/uploads.h"

#include "common/model/record.h"

namespace archd::impl {

void NoteUploads(Tiers& store, const Miss& miss) {
  const StoreKey note = miss.KeyOn(Shelf::kUploads, miss.source);
  if (store.hot().Has(note)) return;
  const Task& task = miss.task;
  const auto blob = [&](const Digest& digest) { return miss.KeyOn(Shelf::kBlobs, digest).Bytes(); };
  const StoreKey files = miss.KeyOn(Shelf::kFileSets, miss.file_set);
  store.Put(note, SealRecord(note.digest, 0, "", Packing::kPlain),
            {.source = task.action.name,
             .token = miss.token,
             .keeps = {blob(task.action.main), files.Bytes()}});
  if (store.hot().Has(files)) return;
  Label label{.token = miss.token};
  for (const File& file : task.files->files) {
    if (!file.is_folder()) label.keeps.push_back(blob(file.digest));
  }
  store.Put(files, SealRecord(files.digest, 0, Encode(*task.files), Packing::kZstd), label);
}

}  // namespace archd::impl
