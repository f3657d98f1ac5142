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

Tokens::Tokens(const StoreFolder& folder, Ledger* ledger)
    : folder_(folder), ledger_(ledger), stored_(Decode<Stored>(folder.Read(kFile).value_or(""))) {
  Index();
  if (ledger != nullptr) Join();
}

void Tokens::Join() {
  const auto own = std::make_shared<Stored>(stored_);
  ledger_->Follow(Ledger::Kind::kTokens, [this, own](const std::vector<Ledger::Entry>& entries) {
    std::vector<Stored> changes;
    std::unordered_set<Digest> known;
    for (const Ledger::Entry& entry : entries) {
      const Stored& change = changes.emplace_back(Decode<Stored>(entry.body));
      for (const Entry& token : change.tokens) known.insert(token.hash);
      known.insert(change.revoked.begin(), change.revoked.end());
      for (const Namespace& space : change.spaces)
        std::erase_if(own->spaces, [&](const Namespace& one) { return one.name == space.name; });
    }
    std::erase_if(own->tokens, [&](const Entry& token) { return known.contains(token.hash); });
    Apply(changes);
  });
  if (!own->tokens.empty()) Make(Stored(*own));
}

Caller Tokens::Authenticate(std::string_view token) const {
  // Tokens are 256 random bits, so a plain hash hides them, and the time of this lookup says
  // nothing.
  const Digest hash = Digest::Of(token);
  std::shared_lock lock(mutex_);
  if (ledger_ != nullptr && !by_hash_.contains(hash)) {  // Another replica may just have made it.
    lock.unlock();
    if (!ledger_->reachable())
      Fail(Code::kUnavailable,
           "the token is unknown to this replica, which cannot reach the bucket");
    ledger_->Sync();
    lock.lock();
  }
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
  if (!changes.parent.empty()) space.parent = changes.parent;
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
  if (!info.space.parent.empty()) CheckName("namespace", info.space.parent);
  if (info.space.parent == info.space.name)
    Fail(Code::kInvalid, "a namespace cannot be its own parent");
  if (info.role > Role::kAdmin) Fail(Code::kInvalid, "there is no such role");
  const bool configures =
      !info.space.parent.empty() || info.space.most_bytes != 0 || info.space.most_jobs != 0;
  if (!caller.Sees(info.space.name) || (configures && caller.space.name != kDefaultNamespace)) {
    Fail(Code::kDenied,
         "only an admin of the namespace '{}' can manage other namespaces, parents and quotas",
         kDefaultNamespace);
  }
  std::string token = Format("archd.{}.{}", info.space.name, NewSecret());

  const std::lock_guard changing(changing_);
  if (ledger_ != nullptr) ledger_->Sync();
  std::shared_lock lock(mutex_);
  if (std::ranges::any_of(stored_.tokens,
                          [&](const Entry& entry) { return entry.info.name == info.name; }))
    Fail(Code::kInvalid, "a token named '{}' exists; revoke it, or choose another name", info.name);
  lock.unlock();
  Stored change;
  if (configures) change.spaces = {info.space};
  info.space = {info.space.name};
  info.created = UnixSeconds();
  change.tokens = {{Digest::Of(token), std::move(info)}};
  Make(change);
  return token;
}

void Tokens::Revoke(const Caller& caller, const std::string& name) {
  caller.Require(Role::kAdmin, "revoking a token");
  const std::lock_guard changing(changing_);
  if (ledger_ != nullptr) ledger_->Sync();
  Stored change;
  std::shared_lock lock(mutex_);
  for (const Entry& entry : stored_.tokens) {
    if (entry.info.name == name && caller.Sees(entry.info.space.name))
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
  for (const Entry& entry : stored_.tokens) {
    if (caller.Sees(entry.info.space.name)) tokens.push_back(by_hash_.at(entry.hash));
  }
  return tokens;
}

void Tokens::Make(const Stored& change) {
  ledger_ != nullptr ? void(ledger_->Append(Ledger::Kind::kTokens, Encode(change)))
                     : Apply({change});
}

// Applying a change again does nothing, and a revocation holds whatever comes after it.
void Tokens::Apply(const std::vector<Stored>& changes) {
  const std::lock_guard lock(mutex_);
  Stored stored = stored_;
  std::set<Digest> revoked(stored.revoked.begin(), stored.revoked.end());
  for (const Stored& change : changes) {
    Append(stored.tokens, change.tokens);
    revoked.insert(change.revoked.begin(), change.revoked.end());
    for (const Namespace& space : change.spaces) Configure(stored, space);
  }
  stored.revoked.assign(revoked.begin(), revoked.end());
  std::set<Digest> seen = std::move(revoked);
  std::erase_if(stored.tokens, [&](const Entry& entry) { return !seen.insert(entry.hash).second; });
  // In a farm the ledger has the change, so it holds even if this disk is full.
  if (ledger_ == nullptr) folder_.Write(kFile, Encode(stored));
  const bool changed = Encode(stored) != Encode(stored_);
  stored_ = std::move(stored);
  Index();
  if (ledger_ != nullptr && changed) folder_.Write(kFile, Encode(stored_));
}

void Tokens::Index() {
  by_hash_.clear();
  for (const Entry& entry : stored_.tokens) {
    (by_hash_[entry.hash] = entry.info).space = Find(stored_, entry.info.space.name);
  }
}

}  // namespace archd::impl
