// How the store's entries are named and laid out in the bucket.
//
// An object is a record of the metadata, whose stamp is the size of its body, and then the record
// itself. So a purge reads only the start of each.
#pragma once

#include "common/model/record.h"
#include "server/farm/bucket.h"
#include "server/store/store.h"

namespace archd::impl {

// Of all namespaces, if `name_space` is empty.
std::string ObjectFolder(const std::string& name_space);
std::string ObjectFolder(const std::string& name_space, EntryKind kind);
std::string ObjectName(const StoreKey& key);
std::optional<StoreKey> KeyOfObject(const std::string& name);

std::string ObjectHead(const StoreKey& key, EntryMetadata metadata);
// Leaves the record. Empty if the head is damaged.
std::optional<EntryMetadata> ConsumeHead(const StoreKey& key, std::string& object);
// Reads only the head. Empty if the object is absent or that is damaged. Throws kUnavailable.
std::optional<EntryMetadata> ReadHead(Bucket& bucket, const StoreKey& key);

}  // namespace archd::impl
