// The daemon's TLS identity.
#pragma once

#include "server/farm/admin_log.h"
#include "server/store/state.h"

namespace archd::impl {

// All in PEM.
struct Certificate {
  std::string chain;
  std::string key;
  std::string authority;    // What clients should trust; empty for their system's roots.
  std::string server_name;  // What clients should expect, if not the host that they dial.
};

// The store's own self-signed certificate, made on first use. Clients trust exactly this one, so
// it stays valid whatever name or address they reach the daemon by. With a `admin_log`, it is that
// of the farm's first replica; a store that has served another one cannot join, which throws
// kInvalid.
Certificate OwnCertificate(const StoreFolder& folder, AdminLog* admin_log);

// The operator's. `authority_path` may be empty. Throws kInvalid.
Certificate LoadCertificate(const std::string& chain_path, const std::string& key_path,
                            const std::string& authority_path);

}  // namespace archd::impl
