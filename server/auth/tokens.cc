#include "server/auth/tokens.h"

#include <openssl/rand.h>

#include <mutex>

#include "common/base/clock.h"

namespace archd::impl {
namespace {

constexpr const char* kFile = "tokens";

void CheckName(std::string_view what, std::string_view name) {
  const bool plain = std::all_of(name.begin(), name.end(), [](char c) {
    return (IsIdentifierChar(c) && c != '$') || c == '-';
  });
  if (name.empty() || name.size() > 64 || !plain) {
    Fail(Code::kInvalid, "the {} name '{}' must be 1 to 64 letters, digits, '-' and '_'", what,
         name.substr(0, 80));
  }
}

}  // namespace

void Caller::RequireRoom(uint64_t bytes) const {
  if (space.most_bytes != 0 && bytes > space.most_bytes) {
    Fail(Code::kLimit, "a file takes {}, more than the quota of {} of the namespace '{}'",
         FormatSize(bytes), FormatSize(space.most_bytes), space.name);
  }
}

void Caller::Require(Role needed, std::string_view action) const {
  if (role >= needed) return;
  Fail(Code::kDenied, "{} needs the role '{}', and '{}' has the role '{}'", action,
       RoleName(needed), name, RoleName(role));
}

Tokens::Tokens(const StoreFolder& folder)
    : folder_(folder), stored_(Decode<Stored>(folder.Read(kFile).value_or(""))) {
  Index();
}

Caller Tokens::Authenticate(std::string_view token) const {
  // Tokens are 256 random bits, so a plain hash hides them, and the time of this lookup says
  // nothing.
  const Digest hash = Digest::Of(token);
  const std::shared_lock lock(mutex_);
  const auto found = by_hash_.find(hash);
  if (found == by_hash_.end()) Fail(Code::kDenied, "the token is unknown or was revoked");
  const TokenInfo& info = found->second;
  if (info.expires != 0 && UnixSeconds() >= info.expires) {
    Fail(Code::kDenied, "the token '{}' expired at {}", info.name, FormatTime(info.expires));
  }
  return {info.name, info.role, info.space};
}

Caller Tokens::Trusted(std::string name, Role role) const {
  return {std::move(name), role, Find(std::string(kDefaultNamespace))};
}

Namespace Tokens::Find(const std::string& space) const {
  const std::shared_lock lock(mutex_);
  return Find(stored_, space);
}

Namespace Tokens::Find(const Stored& stored, const std::string& space) {
  for (const Namespace& known : stored.spaces) {
    if (known.name == space) return known;
  }
  return {space};
}

void Tokens::Configure(Stored& stored, const Namespace& changes) {
  Namespace space = Find(stored, changes.name);
  if (!changes.parent.empty()) {
    CheckName("namespace", changes.parent);
    if (changes.parent == space.name) Fail(Code::kInvalid, "a namespace cannot be its own parent");
    space.parent = changes.parent;
  }
  if (changes.most_bytes != 0) space.most_bytes = changes.most_bytes;
  if (changes.most_jobs != 0) space.most_jobs = changes.most_jobs;
  std::erase_if(stored.spaces, [&](const Namespace& known) { return known.name == space.name; });
  stored.spaces.push_back(std::move(space));
}

std::string Tokens::Create(const Caller& caller, TokenInfo info) {
  caller.Require(Role::kAdmin, "creating a token");
  if (info.space.name.empty()) info.space.name = caller.space.name;
  CheckName("token", info.name);
  CheckName("namespace", info.space.name);
  if (info.role > Role::kAdmin) Fail(Code::kInvalid, "there is no such role");
  const bool configures =
      !info.space.parent.empty() || info.space.most_bytes != 0 || info.space.most_jobs != 0;
  if (!caller.Sees(info.space.name) || (configures && caller.space.name != kDefaultNamespace)) {
    Fail(Code::kDenied,
         "only an admin of the namespace '{}' can manage other namespaces, parents and quotas",
         kDefaultNamespace);
  }
  std::array<unsigned char, 32> secret{};
  if (RAND_bytes(secret.data(), secret.size()) != 1) Fail(Code::kInternal, "no random numbers");
  std::string token = Format("archd.{}.{}", info.space.name,
                             Hex({reinterpret_cast<char*>(secret.data()), secret.size()}));

  const std::lock_guard lock(mutex_);
  Stored stored = stored_;
  for (const Entry& entry : stored.tokens) {
    if (entry.info.name == info.name)
      Fail(Code::kInvalid, "a token named '{}' exists; revoke it, or choose another name",
           info.name);
  }
  if (configures) Configure(stored, info.space);
  info.space = {info.space.name};
  info.created = UnixSeconds();
  stored.tokens.push_back({Digest::Of(token), std::move(info)});
  Commit(std::move(stored));
  return token;
}

void Tokens::Revoke(const Caller& caller, const std::string& name) {
  caller.Require(Role::kAdmin, "revoking a token");
  const std::lock_guard lock(mutex_);
  Stored stored = stored_;
  if (std::erase_if(stored.tokens, [&](const Entry& entry) {
        return entry.info.name == name && caller.Sees(entry.info.space.name);
      }) == 0) {
    // Not named in the message, which is logged: it may be a token pasted by mistake.
    Fail(Code::kNotFound, "there is no token of that name; `archctl token list` shows them");
  }
  Commit(std::move(stored));
}

std::vector<TokenInfo> Tokens::List(const Caller& caller) const {
  caller.Require(Role::kAdmin, "listing tokens");
  const std::shared_lock lock(mutex_);
  std::vector<TokenInfo> tokens;
  for (const Entry& entry : stored_.tokens) {
    if (caller.Sees(entry.info.space.name)) tokens.push_back(by_hash_.at(entry.hash));
  }
  return tokens;
}

void Tokens::Commit(Stored stored) {
  folder_.Write(kFile, Encode(stored));
  stored_ = std::move(stored);
  Index();
}

void Tokens::Index() {
  by_hash_.clear();
  for (const Entry& entry : stored_.tokens) {
    (by_hash_[entry.hash] = entry.info).space = Find(stored_, entry.info.space.name);
  }
}

}  // namespace archd::impl
