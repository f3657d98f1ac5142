// Who may do what: tokens, roles and namespaces.
#pragma once

#include <shared_mutex>
#include <unordered_map>

#include "common/model/protocol.h"
#include "server/farm/admin_log.h"
#include "server/store/state.h"

namespace archd::impl {

// Throws kInvalid for a name that no token or namespace can have.
void CheckName(std::string_view what, std::string_view name);

// 256 random bits, as digits.
std::string NewSecret();

struct Caller {
  std::string name;  // Of the token.
  Role role = Role::kRead;
  Namespace name_space;
  std::string host;  // For fairness and logs.

  // Throws kDenied.
  void Require(Role needed, std::string_view action) const;
  // Throws kLimit if one record of this size would exceed the quota.
  void RequireRoom(uint64_t bytes) const;
  // No token can have that name.
  static constexpr const char* kOwnerName = "(owner)";
  bool is_owner() const { return name == kOwnerName; }
  bool Sees(std::string_view other_namespace) const {
    return other_namespace == name_space.name ||
           (role == Role::kAdmin && name_space.name == kDefaultNamespace);
  }
};

// Thread-safe.
class Tokens {
 public:
  // `admin_log` is null outside a farm. Tokens that the store had before it joined go to the farm.
  Tokens(const StoreFolder& folder, AdminLog* admin_log);

  // Throws kDenied, with a message that does not repeat the token.
  Caller Authenticate(std::string_view token) const;
  // The same without waiting. Empty for a token that another replica may just have made.
  std::optional<Caller> TryAuthenticate(std::string_view token) const;
  // For callers who need no token.
  Caller Trusted(std::string name, Role role) const;
  // A namespace that nobody has configured has no parent and no quota.
  Namespace Find(const std::string& name_space) const;

  // Each of these throws kDenied if `caller` may not, and is durable on return.
  // Returns the token: "archd.NAMESPACE.SECRET".
  std::string Create(const Caller& caller, TokenInfo info);
  void Revoke(const Caller& caller, const std::string& name);
  std::vector<TokenInfo> List(const Caller& caller) const;

 private:
  static Namespace Find(const TokenState& stored, const std::string& name_space);
  static void Configure(TokenState& stored, const Namespace& changes);
  Caller CallerOf(const Digest& hash) const;
  void Join();
  void Make(const TokenState& change);
  void Apply(const std::vector<TokenState>& changes);
  void Index();

  const StoreFolder& folder_;
  AdminLog* const admin_log_;
  std::mutex changing_;
  mutable std::shared_mutex mutex_;
  TokenState stored_;
  std::unordered_map<Digest, TokenInfo> by_hash_;
};

}  // namespace archd::impl
