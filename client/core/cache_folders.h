// Which folder of CACHE_DIR belongs to which daemon.
//
// A folder is named after a user, a namespace and one address of the daemon. The other addresses
// of its replicas are symbolic links to it, so the list of replicas can change and keep the cache.
// For a private daemon, its toolkits stand in for the address.
#pragma once

#include "client/core/config.h"

namespace archd::impl {

// Creates it if need be. Throws if it cannot be used.
std::string OpenCacheFolder(const std::string& cache_dir, const Endpoint& endpoint);

// The folders and links of all daemons, in this format and in the former.
Strings ListCacheFolders(const std::string& cache_dir);

// Removes this user's folders of the former format.
void RemoveFormerCacheFolders(const std::string& cache_dir);

}  // namespace archd::impl
