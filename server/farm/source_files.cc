#include "server/farm/source_files.h"

#include "common/model/action.h"
#include "common/model/record.h"

namespace archd::impl {

void AddHeaders(KeySet& keys,
                const std::function<std::optional<std::string>(const StoreKey&)>& read) {
  KeySet headers;
  for (const std::string& bytes : keys) {
    const std::optional<StoreKey> key = StoreKey::FromBytes(bytes);
    if (!key || key->kind != EntryKind::kFileSets) continue;
    const auto set = Decode<FileSet>(Unseal(read(*key), key->digest).value_or(""));
    for (const File& file : set.files) {
      if (!file.is_folder())
        headers.insert(StoreKey{key->name_space, EntryKind::kBlobs, file.digest}.Bytes());
    }
  }
  keys.merge(headers);
}

KeySet FilesOfSources(Store& store, const std::string& name_space, const Store::Filter& filter) {
  KeySet keys;
  store.List(name_space, [&](const StoreKey& key, const EntryMetadata& metadata) {
    if (NamesSource(key) && filter(key, metadata))
      keys.insert(metadata.keeps.begin(), metadata.keeps.end());
    return false;
  });
  AddHeaders(keys, [&](const StoreKey& key) { return store.Peek(key); });
  return keys;
}

}  // namespace archd::impl
