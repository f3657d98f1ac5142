// The client's settings, from the file that ARCHD_CONFIG names and from the environment.
#pragma once

#include <map>

#include "common/base/clock.h"
#include "common/base/codec.h"
#include "common/model/action.h"

namespace archd::impl {

struct Endpoint {
  // "unix:PATH", "HOST:PORT" or "http://HOST:PORT", or several between commas. Empty for the
  // private daemon.
  std::string address;
  std::string token;
  std::string ca_certificate;
  std::string server_name;

  bool is_private() const { return address.empty(); }
  Strings Addresses() const {
    const auto pieces = Split(address, ",");
    return {pieces.begin(), pieces.end()};
  }
  std::string Describe() const {
    return is_private() ? "the private daemon" : "the daemon at " + address;
  }
  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.address}, Field{2, m.token}, Field{3, m.ca_certificate},
          Field{4, m.server_name});
  }
};

struct Config {
  std::vector<Endpoint> endpoints;  // The daemon; then the private one, if that is the fallback.
  std::string toolkit;
  std::string cache_folder;
  std::string base_folder;  // The launcher writes paths under it as relative.
  Strings bundles;
  std::string record_folder;  // Gets every result that is served, for `archctl bundle`.
  uint64_t cache_bytes = 2ULL << 30;
  bool offline = false;
  Millis timeout = std::chrono::minutes(60);  // For a whole batch.
  Millis patience = Seconds(10);              // For a daemon that does not answer.

  // Gives a request that names no toolkit the configured one.
  void Pin(TargetSpec& spec) const {
    if (spec.toolkit.empty()) spec.toolkit = toolkit;
  }

  // Each setting comes from `overrides`, else from ARCHD_<NAME>, else from the file. The key
  // "config" names the file. Throws kInvalid.
  static Config Load(std::map<std::string, std::string> overrides = {});
};

// "13", "13.0" or "13.0.2" as it appears in keys. Throws kInvalid.
std::string CanonicalPin(std::string_view pin);

}  // namespace archd::impl
