// archctl token.
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "client/cli/ask.h"
#include "client/cli/commands.h"
#include "client/cli/terminal.h"
#include "common/base/locations.h"
#include "common/base/toml.h"

namespace archd::impl {
namespace {

Role ParseRole(const std::string& name) {
  const auto* found = std::find(kRoleNames.begin(), kRoleNames.end(), Lower(name));
  if (found == kRoleNames.end())
    Fail(Code::kInvalid, "'{}' is not a role; choose read, build, publish or admin", name);
  return static_cast<Role>(found - kRoleNames.begin());
}

// It is sent only once, so a harmless call first finds a replica that answers.
template <class Request>
typename Request::Reply Change(const Request& request) {
  Ask(DescribeRequest());
  try {
    return Ask(request);
  } catch (const Error& error) {
    if (error.code() != Code::kUnavailable) throw;
    Fail(error.code(), "{}. The change may have been made; `archctl token list` shows",
         error.what());
  }
}

}  // namespace

int CreateToken(const TokenFlags& flags) {
  const TokenInfo token{
      .name = flags.name,
      .role = ParseRole(flags.role),
      .name_space = {flags.name_space, flags.parent,
                     flags.quota_bytes.empty() ? 0 : ParseSize(flags.quota_bytes),
                     flags.quota_jobs},
      .expires = flags.expires.empty() ? 0 : UnixSeconds() + ParseSeconds(flags.expires)};
  const Credentials credentials = Change(CreateTokenRequest{token});
  std::string address = flags.address.empty() ? credentials.address : flags.address;
  if (address.empty()) {
    address = Config::Load().endpoints[0].address;
    if (address.empty()) address = "unix:" + PrivateSocket();
    Note(
        "archctl: note: this daemon listens on no TCP address, so the file works only for its "
        "owner");
  }
  std::string file = Format(
      "# For ARCHD_CONFIG. Keep it secret: it holds the token '{}'.\nserver = {}\ntoken = {}\n",
      flags.name, TomlString(address), TomlString(credentials.token));
  if (!credentials.server_name.empty())
    file += Format("server_name = {}\n", TomlString(credentials.server_name));
  if (!credentials.ca_certificate.empty())
    file += Format("ca_certificate = {}\n", TomlString(credentials.ca_certificate));
  // The shell has made `> client.toml` readable by everyone.
  if (struct stat status{}; fstat(STDOUT_FILENO, &status) == 0 && S_ISREG(status.st_mode))
    fchmod(STDOUT_FILENO, 0600);
  Print(file);
  return kDone;
}

int ListTokens(bool json) {
  Json list = Json::array();
  std::vector<Strings> rows = {{"NAME", "ROLE", "NAMESPACE", "CREATED", "EXPIRES"}};
  for (const TokenInfo& token : Ask(ListTokensRequest()).tokens) {
    const Namespace& name_space = token.name_space;
    list.push_back({{"name", token.name},
                    {"role", RoleName(token.role)},
                    {"namespace", name_space.name},
                    {"parent", name_space.parent},
                    {"quota_bytes", name_space.max_bytes},
                    {"quota_jobs", name_space.max_jobs},
                    {"created", token.created},
                    {"expires", token.expires}});
    rows.push_back(
        {token.name, std::string(RoleName(token.role)),
         name_space.name + (name_space.parent.empty() ? "" : ", reads " + name_space.parent),
         FormatTime(token.created), token.expires == 0 ? "never" : FormatTime(token.expires)});
  }
  json ? PrintJson(list) : PrintTable(rows);
  return kDone;
}

int RevokeToken(const std::string& name) {
  Change(RevokeTokenRequest{name});
  Print(Format("Revoked '{}'.\n", name));
  return kDone;
}

}  // namespace archd::impl
