// The daemon's flags and its configuration file.
#pragma once

#include <variant>

#include "common/model/protocol.h"
#include "server/compile/fast_paths.h"
#include "server/toolkit/layout.h"

namespace archd::impl {

struct Settings {
  Strings listen;
  std::string store;  // Empty for the user's own.
  std::vector<ToolkitSource> toolkits;
  uint64_t max_bytes = 0;
  uint64_t precompiled_bytes = 0;
  FastPaths fast_paths = FastPaths().set();
  uint64_t audit_every = 50;
  unsigned jobs = 0;
  size_t queue_length = 20'000;
  JobLimits job_limits;
  std::string s3;
  std::string redis;
  std::string http;
  std::string tls_certificate;
  std::string tls_key;
  std::string tls_authority;
  std::string advertise;
  bool trusted_proxy = false;
  Role proxy_role = Role::kBuild;  // Of callers who come through it with no token.
  uint64_t drain_seconds = 0;
  uint64_t idle_seconds = 0;  // 0 for never.
};

// The settings, or the exit status after --help or a usage error. Throws kInvalid.
std::variant<Settings, int> ParseSettings(int argc, char** argv);

}  // namespace archd::impl
