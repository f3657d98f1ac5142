// The settings that AWS's own tools read: variables first, then the profile in their two files.
#pragma once

#include <string>

namespace archd::impl {

struct AwsSettings {
  std::string key;
  std::string secret;
  std::string session_token;
  std::string region;
  std::string endpoint;
  std::string ca_bundle;

  // Throws kInvalid if there are no credentials.
  static AwsSettings Read();
};

}  // namespace archd::impl
