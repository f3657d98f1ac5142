#include "client/core/config.h"

#include <set>

#include "common/base/attempt.h"
#include "common/base/locations.h"
#include "common/base/process.h"
#include "common/base/toml.h"
#include "common/model/target.h"

namespace archd::impl {
namespace {

bool ParseSwitch(const std::string& name, const std::string& value) {
  const std::string word = Lower(value);
  if (word == "1" || word == "true" || word == "yes" || word == "on") return true;
  if (word.empty() || word == "0" || word == "false" || word == "no" || word == "off") return false;
  Fail(Code::kInvalid, "the setting '{}' is '{}'; it must be 1 or 0", name, value);
}

std::string CanonicalAddress(const std::string& address) {
  std::string_view rest = address;
  if (Consume(rest, "unix:") && !rest.empty()) return "unix:" + FullPath(std::string(rest));
  const bool plain = Consume(rest, "http://");
  Consume(rest, "https://");
  const size_t colon = rest.rfind(':');
  if (colon == std::string_view::npos || colon == 0 || rest.contains('/') ||
      ParseNumber(rest.substr(colon + 1)).value_or(UINT64_MAX) > UINT16_MAX) {
    Fail(Code::kInvalid, "the server address '{}' is not unix:PATH, HOST:PORT or http://HOST:PORT",
         address);
  }
  return (plain ? "http://" : "") + Lower(rest);
}

// Sorted, so that every order of the replicas means the same daemon.
std::string CanonicalAddresses(const std::string& list) {
  std::set<std::string> addresses;
  for (const std::string_view address : Split(list, ","))
    addresses.insert(CanonicalAddress(std::string(Trim(address))));
  return Join(Strings(addresses.begin(), addresses.end()), ",");
}

// Settings that have lost their server would otherwise quietly mean the private daemon.
void RequireNoServerMeant(const Endpoint& endpoint, const std::string& incomplete_file) {
  if (!incomplete_file.empty()) {
    Fail(Code::kInvalid,
         "{} is empty or names no server; write it again with `archctl token create`, or unset "
         "ARCHD_CONFIG to use the private daemon",
         incomplete_file);
  }
  if (!endpoint.token.empty() || !endpoint.ca_certificate.empty() ||
      !endpoint.server_name.empty()) {
    Fail(Code::kInvalid, "the settings have {} but no server; set ARCHD_SERVER",
         !endpoint.token.empty()         ? "a token"
         : !endpoint.server_name.empty() ? "a server_name"
                                         : "a ca_certificate");
  }
}

}  // namespace

std::string CanonicalPin(std::string_view pin) {
  if (Trim(pin).empty()) return {};
  const CudaVersion version = CudaVersion::Parse(pin);
  return pin.contains('.') ? version.ToString() : std::to_string(version.major);
}

Config Config::Load(std::map<std::string, std::string> overrides) {
  std::map<std::string, Strings> file;
  const auto take = [&](const std::string& key) {
    const auto in_file = file.extract(key);
    if (auto given = overrides.extract(key)) return std::move(given.mapped());
    std::string value(Trim(GetEnv(("ARCHD_" + Upper(key)).c_str())));
    return value.empty() && in_file ? std::string(Trim(Join(in_file.mapped(), ","))) : value;
  };
  const std::string path = take("config");
  if (!path.empty()) file = ReadSettings(path);
  // A failed `archctl token create > FILE` leaves an empty file.
  const bool file_wants_server =
      file.contains("server") || (!path.empty() && path != "/dev/null" && file.empty());
  const bool server_given = overrides.contains("server");
  const bool token_given = overrides.contains("token");

  Config config;
  const Endpoint& endpoint =
      config.endpoints.emplace_back(Endpoint{CanonicalAddresses(take("server")), take("token"),
                                             take("ca_certificate"), take("server_name")});
  if (!std::all_of(endpoint.token.begin(), endpoint.token.end(),
                   [](char c) { return c > ' ' && c < 0x7f; })) {
    Fail(Code::kInvalid, "the token holds a space or a character that no token has");
  }
  // A program that itself gives an empty server means the private daemon.
  if (endpoint.is_private() && (!server_given || token_given))
    RequireNoServerMeant(endpoint, file_wants_server ? path : "");
  if (endpoint.is_private()) config.endpoints[0] = {};
  if (ParseSwitch("fallback", take("fallback")) && !endpoint.is_private())
    config.endpoints.emplace_back();
  config.toolkit = CanonicalPin(take("toolkit"));
  config.offline = ParseSwitch("offline", take("offline"));
  const std::string folder = take("cache_dir");
  // There may be no home, and a read-only /tmp.
  BestEffort("choose a cache folder", [&] {
    config.cache_folder = folder.empty() ? UserCacheFolder() + "/local" : AbsolutePath(folder);
  });
  const std::string bundles = take("bundle");
  for (const std::string_view bundle : Split(bundles, ":,"))
    config.bundles.push_back(AbsolutePath(std::string(Trim(bundle))));
  config.record_folder = take("record");
  config.base_folder = take("base_dir");
  if (!config.base_folder.empty() && !config.base_folder.starts_with('/'))
    Fail(Code::kInvalid, "the setting 'base_dir' is '{}'; it must be absolute", config.base_folder);
  if (const std::string size = take("cache_size"); !size.empty())
    config.cache_bytes = ParseSize(size);
  if (const std::string time = take("timeout"); !time.empty())
    config.timeout = Seconds(ParseSeconds(time));
  if (const std::string time = take("patience"); !time.empty())
    config.patience = Seconds(ParseSeconds(time));
  if (!file.empty())
    Fail(Code::kInvalid, "{}: there is no setting '{}'", path, file.begin()->first);
  if (!overrides.empty())
    Fail(Code::kInvalid, "there is no setting '{}'", overrides.begin()->first);
  return config;
}

}  // namespace archd::impl
