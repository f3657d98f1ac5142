// Finds the files of sources. Files are stored by content, under no source's name, and sources
// share them; so a purge follows the references from the sources that it deletes and those that
// stay.
#pragma once

#include <set>

#include "server/store/store.h"

namespace archd::impl {

// Store keys, as bytes.
using KeySet = std::set<std::string>;

// True for the entries whose metadata keeps a main file and a file set.
inline bool NamesSource(const StoreKey& key) {
  return key.kind == EntryKind::kActions || key.kind == EntryKind::kUploads;
}

// Adds the headers of each file set among `keys`. `read` gives a record, if it has it.
void AddHeaders(KeySet& keys,
                const std::function<std::optional<std::string>(const StoreKey&)>& read);

// The main files, file sets and headers of the sources in `store` that pass `filter`.
KeySet FilesOfSources(Store& store, const std::string& name_space, const Store::Filter& filter);

}  // namespace archd::impl
