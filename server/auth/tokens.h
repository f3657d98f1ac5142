// Who may do what: tokens, roles and namespaces.
#pragma once

#include <shared_mutex>
#include <unordered_map>

#include "common/model/protocol.h"
#include "server/farm/ledger.h"
#include "server/store/state.h"

namespace archd::impl {

// Throws kInvalid for a name that no token or namespace can have.
void CheckName(std::string_view what, std::string_view name);

// 256 random bits, as digits.
std::string NewSecret();

struct Caller {
  std::string name;  // Of the token.
  Role role = Role::kRead;
  Namespace space;
  std::string host;  // For fairness and logs.

  // Throws kDenied.
  void Require(Role needed, std::string_view action) const;
  // Throws kLimit if one record of this size would exceed the quota.
  void RequireRoom(uint64_t bytes) const;
  // No token can have that name.
  static constexpr const char* kOwnerName = "(owner)";
  bool is_owner() const { return name == kOwnerName; }
  bool Sees(std::string_view other_space) const {
    return other_space == space.name || (role == Role::kAdmin && space.name == kDefaultNamespace);
  }
};

// Thread-safe.
class Tokens {
 public:
  // `ledger` is null outside a farm. Tokens that the store had before it joined go to the farm.
  Tokens(const StoreFolder& folder, Ledger* ledger);

  // Throws kDenied, with a message that does not repeat the token.
  Caller Authenticate(std::string_view token) const;
  // For callers who need no token.
  Caller Trusted(std::string name, Role role) const;
  // A namespace that nobody has configured has no parent and no quota.
  Namespace Find(const std::string& space) const;

  // Each of these throws kDenied if `caller` may not, and is durable on return.
  // Returns the token: "archd.NAMESPACE.SECRET".
  std::string Create(const Caller& caller, TokenInfo info);
  void Revoke(const Caller& caller, const std::string& name);
  std::vector<TokenInfo> List(const Caller& caller) const;

 private:
  struct Entry {
    Digest hash;
    TokenInfo info;  // Of its namespace, only the name.

    static auto Fields(auto& m) { return std::tie(m.hash, m.info); }
  };
  // The whole, or a change to it.
  struct Stored {
    std::vector<Entry> tokens;
    std::vector<Namespace> spaces;
    std::vector<Digest> revoked;

    static auto Fields(auto& m) { return std::tie(m.tokens, m.spaces, m.revoked); }
  };

  static Namespace Find(const Stored& stored, const std::string& space);
  static void Configure(Stored& stored, const Namespace& changes);
  void Join();
  void Make(const Stored& change);
  void Apply(const std::vector<Stored>& changes);
  void Index();

  const StoreFolder& folder_;
  Ledger* const ledger_;
  std::mutex changing_;
  mutable std::shared_mutex mutex_;
  Stored stored_;
  std::unordered_map<Digest, TokenInfo> by_hash_;
};

}  // namespace archd::impl
