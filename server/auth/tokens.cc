#include "server/auth/tokens.h"

#include <openssl/rand.h>

#include <mutex>
#include <set>
#include <unordered_set>

#include "common/base/clock.h"

namespace archd::impl {
namespace {

constexpr const char* kFile = "tokens";

}  // namespace

void CheckName(std::string_view what, std::string_view name) {
  const bool plain = std::all_of(name.begin(), name.end(), [](char c) {
    return (IsIdentifierChar(c) && c != '$') || c == '-';
  });
  if (name.empty() || name.size() > 64 || !plain) {
    Fail(Code::kInvalid, "the {} name '{}' must be 1 to 64 letters, digits, '-' and '_'", what,
         name.substr(0, 80));
  }
}

std::string NewSecret() {
  std::array<unsigned char, 32> secret{};
  if (RAND_bytes(secret.data(), secret.size()) != 1) Fail(Code::kInternal, "no random numbers");
  return Hex({reinterpret_cast<char*>(secret.data()), secret.size()});
}

void Caller::RequireRoom(uint64_t bytes) const {
  if (name_space.max_bytes != 0 && bytes > name_space.max_bytes) {
    Fail(Code::kLimit, "a file takes {}, more than the quota of {} of the namespace '{}'",
         FormatSize(bytes), FormatSize(name_space.max_bytes), name_space.name);
  }
}

void Caller::Require(Role needed, std::string_view action) const {
  if (role >= needed) return;
  Fail(Code::kDenied, "{} needs the role '{}', and '{}' has the role '{}'", action,
       RoleName(needed), name, RoleName(role));
}

Tokens::Tokens(const StoreFolder& folder, AdminLog* admin_log)
    : folder_(folder),
      admin_log_(admin_log),
      stored_(Decode<TokenState>(folder.Read(kFile).value_or(""))) {
  Index();
  if (admin_log != nullptr) Join();
}

void Tokens::Join() {
  const auto own = std::make_shared<TokenState>(stored_);
  admin_log_->Follow(
      AdminLog::Kind::kTokens, [this, own](const std::vector<AdminLog::Entry>& entries) {
        std::vector<TokenState> changes;
        std::unordered_set<Digest> known;
        for (const AdminLog::Entry& entry : entries) {
          const TokenState& change = changes.emplace_back(Decode<TokenState>(entry.body));
          for (const StoredToken& token : change.tokens) known.insert(token.hash);
          known.insert(change.revoked.begin(), change.revoked.end());
          for (const Namespace& name_space : change.namespaces)
            std::erase_if(own->namespaces,
                          [&](const Namespace& one) { return one.name == name_space.name; });
        }
        std::erase_if(own->tokens,
                      [&](const StoredToken& token) { return known.contains(token.hash); });
        Apply(changes);
      });
  if (!own->tokens.empty()) Make(TokenState(*own));
}

// Tokens are 256 random bits, so a plain hash hides them, and the time of a lookup says nothing.
std::optional<Caller> Tokens::TryAuthenticate(std::string_view token) const {
  const Digest hash = Digest::Of(token);
  const std::shared_lock lock(mutex_);
  if (admin_log_ != nullptr && !by_hash_.contains(hash)) return std::nullopt;
  return CallerOf(hash);
}

Caller Tokens::Authenticate(std::string_view token) const {
  if (std::optional<Caller> caller = TryAuthenticate(token)) return std::move(*caller);
  if (!admin_log_->reachable())
    Fail(Code::kUnavailable, "the token is unknown to this replica, which cannot reach the bucket");
  admin_log_->Sync();
  const std::shared_lock lock(mutex_);
  return CallerOf(Digest::Of(token));
}

// The caller holds mutex_.
Caller Tokens::CallerOf(const Digest& hash) const {
  const auto found = by_hash_.find(hash);
  if (found == by_hash_.end()) Fail(Code::kDenied, "the token is unknown or was revoked");
  const TokenInfo& info = found->second;
  if (info.expires != 0 && UnixSeconds() >= info.expires) {
    Fail(Code::kDenied, "the token '{}' expired at {}", info.name, FormatTime(info.expires));
  }
  return {info.name, info.role, info.name_space};
}

Caller Tokens::Trusted(std::string name, Role role) const {
  return {std::move(name), role, Find(std::string(kDefaultNamespace))};
}

Namespace Tokens::Find(const std::string& name_space) const {
  const std::shared_lock lock(mutex_);
  return Find(stored_, name_space);
}

Namespace Tokens::Find(const TokenState& stored, const std::string& name_space) {
  for (const Namespace& known : stored.namespaces) {
    if (known.name == name_space) return known;
  }
  return {name_space};
}

void Tokens::Configure(TokenState& stored, const Namespace& changes) {
  Namespace name_space = Find(stored, changes.name);
  if (!changes.parent.empty()) name_space.parent = changes.parent;
  if (changes.max_bytes != 0) name_space.max_bytes = changes.max_bytes;
  if (changes.max_jobs != 0) name_space.max_jobs = changes.max_jobs;
  std::erase_if(stored.namespaces,
                [&](const Namespace& known) { return known.name == name_space.name; });
  stored.namespaces.push_back(std::move(name_space));
}

std::string Tokens::Create(const Caller& caller, TokenInfo info) {
  caller.Require(Role::kAdmin, "creating a token");
  if (info.name_space.name.empty()) info.name_space.name = caller.name_space.name;
  CheckName("token", info.name);
  CheckName("namespace", info.name_space.name);
  if (!info.name_space.parent.empty()) CheckName("namespace", info.name_space.parent);
  if (info.name_space.parent == info.name_space.name)
    Fail(Code::kInvalid, "a namespace cannot be its own parent");
  if (info.role > Role::kAdmin) Fail(Code::kInvalid, "there is no such role");
  const bool configures = !info.name_space.parent.empty() || info.name_space.max_bytes != 0 ||
                          info.name_space.max_jobs != 0;
  if (!caller.Sees(info.name_space.name) ||
      (configures && caller.name_space.name != kDefaultNamespace)) {
    Fail(Code::kDenied,
         "only an admin of the namespace '{}' can manage other namespaces, parents and quotas",
         kDefaultNamespace);
  }
  std::string token = Format("archd.{}.{}", info.name_space.name, NewSecret());

  const std::lock_guard changing(changing_);
  if (admin_log_ != nullptr) admin_log_->Sync();
  std::shared_lock lock(mutex_);
  if (std::ranges::any_of(stored_.tokens,
                          [&](const StoredToken& entry) { return entry.info.name == info.name; }))
    Fail(Code::kInvalid, "a token named '{}' exists; revoke it, or choose another name", info.name);
  lock.unlock();
  TokenState change;
  if (configures) change.namespaces = {info.name_space};
  info.name_space = {info.name_space.name};
  info.created = UnixSeconds();
  change.tokens = {{Digest::Of(token), std::move(info)}};
  Make(change);
  return token;
}

void Tokens::Revoke(const Caller& caller, const std::string& name) {
  caller.Require(Role::kAdmin, "revoking a token");
  const std::lock_guard changing(changing_);
  if (admin_log_ != nullptr) admin_log_->Sync();
  TokenState change;
  std::shared_lock lock(mutex_);
  for (const StoredToken& entry : stored_.tokens) {
    if (entry.info.name == name && caller.Sees(entry.info.name_space.name))
      change.revoked.push_back(entry.hash);
  }
  lock.unlock();
  // Not named in the message, which is logged: it may be a token pasted by mistake.
  if (change.revoked.empty())
    Fail(Code::kNotFound, "there is no token of that name; `archctl token list` shows them");
  Make(change);
}

std::vector<TokenInfo> Tokens::List(const Caller& caller) const {
  caller.Require(Role::kAdmin, "listing tokens");
  const std::shared_lock lock(mutex_);
  std::vector<TokenInfo> tokens;
  for (const StoredToken& entry : stored_.tokens) {
    if (caller.Sees(entry.info.name_space.name)) tokens.push_back(by_hash_.at(entry.hash));
  }
  return tokens;
}

void Tokens::Make(const TokenState& change) {
  admin_log_ != nullptr ? void(admin_log_->Append(AdminLog::Kind::kTokens, Encode(change)))
                        : Apply({change});
}

// Applying a change again does nothing, and a revocation holds whatever comes after it.
void Tokens::Apply(const std::vector<TokenState>& changes) {
  const std::lock_guard lock(mutex_);
  TokenState stored = stored_;
  std::set<Digest> revoked(stored.revoked.begin(), stored.revoked.end());
  for (const TokenState& change : changes) {
    Append(stored.tokens, change.tokens);
    revoked.insert(change.revoked.begin(), change.revoked.end());
    for (const Namespace& name_space : change.namespaces) Configure(stored, name_space);
  }
  stored.revoked.assign(revoked.begin(), revoked.end());
  std::set<Digest> seen = std::move(revoked);
  std::erase_if(stored.tokens,
                [&](const StoredToken& entry) { return !seen.insert(entry.hash).second; });
  // In a farm the admin log has the change, so it holds even if this disk is full.
  if (admin_log_ == nullptr) folder_.Write(kFile, Encode(stored));
  const bool changed = Encode(stored) != Encode(stored_);
  stored_ = std::move(stored);
  Index();
  if (admin_log_ != nullptr && changed) folder_.Write(kFile, Encode(stored_));
}

void Tokens::Index() {
  by_hash_.clear();
  for (const StoredToken& entry : stored_.tokens) {
    (by_hash_[entry.hash] = entry.info).name_space = Find(stored_, entry.info.name_space.name);
  }
}

}  // namespace archd::impl
