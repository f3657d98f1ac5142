// The messages of proto/archd/v1/archd.proto, which specifies them. A test keeps the two in step.
#pragma once

#include "common/model/action.h"
#include "common/model/published.h"

namespace archd::impl {

struct Failure {
  Code code = Code::kOk;
  std::string message;
  std::string log;
  std::string missing_header;

  explicit operator bool() const { return code != Code::kOk; }
  static Failure From(const std::exception& error) { return {AsError(error).code(), error.what()}; }
  static auto Fields(auto& m) { return std::tie(m.code, m.message, m.log, m.missing_header); }
};

struct Outcome {
  uint32_t action = 0;
  bool compiled = false;
  std::string record;  // A result; or, alone or beside a failure, a hint.
  Failure failure;

  static auto Fields(auto& m) { return std::tie(m.action, m.compiled, m.record, m.failure); }
};

struct ResolveReply {
  uint64_t epoch = 0;
  std::vector<Outcome> outcomes;
  std::vector<Digest> missing;

  static auto Fields(auto& m) { return std::tie(m.epoch, m.outcomes, m.missing); }
};

// Each request names its method and its reply, and says if a second call would answer otherwise.
struct ResolveRequest {
  static constexpr const char* kMethod = "/archd.v1.Cache/Resolve";
  using Reply = ResolveReply;

  std::vector<FileSet> file_sets;
  std::vector<Action> actions;

  static auto Fields(auto& m) { return std::tie(m.file_sets, m.actions); }
};

struct Empty {
  static auto Fields(auto& /*message*/) { return std::tie(); }
};

struct Blob {
  Digest digest;
  std::string content;

  static auto Fields(auto& m) { return std::tie(m.digest, m.content); }
};

struct PutBlobsRequest {
  static constexpr const char* kMethod = "/archd.v1.Cache/PutBlobs";
  using Reply = Empty;

  std::vector<Blob> blobs;

  static auto Fields(auto& m) { return std::tie(m.blobs); }
};

struct LookupReply {
  uint64_t epoch = 0;
  bool may_publish = false;
  std::vector<Pointer> pointers;
  std::string piece;
  bool has_bucket = false;

  static auto Fields(auto& m) {
    return std::tie(m.epoch, m.may_publish, m.pointers, m.piece, m.has_bucket);
  }
};

struct LookupRequest {
  static constexpr const char* kMethod = "/archd.v1.Cache/Lookup";
  using Reply = LookupReply;

  Digest list;
  Digest package;
  bool notes_only = false;
  bool from_bucket = false;

  static auto Fields(auto& m) { return std::tie(m.list, m.package, m.notes_only, m.from_bucket); }
};

struct PublishRequest {
  static constexpr const char* kMethod = "/archd.v1.Cache/Publish";
  using Reply = Empty;

  Digest package;
  std::string record;
  std::vector<Link> links;
  std::string source;
  CudaVersion toolkit;
  std::vector<Digest> derived_from;

  static auto Fields(auto& m) {
    return std::tie(m.package, m.record, m.links, m.source, m.toolkit, m.derived_from);
  }
};

struct ToolkitInfo {
  CudaVersion version;
  std::string folder;
  std::string found_by;
  Strings compilers;
  std::vector<uint32_t> architectures;
  std::string host_compiler;
  std::string problem;
  std::vector<ToolkitPart> parts;

  static auto Fields(auto& m) {
    return std::tie(m.version, m.folder, m.found_by, m.compilers, m.architectures, m.host_compiler,
                    m.problem, m.parts);
  }
};

struct Counter {
  std::string name;
  uint64_t value = 0;

  static auto Fields(auto& m) { return std::tie(m.name, m.value); }
};

struct Description {
  std::string version;
  uint64_t epoch = 0;
  std::vector<ToolkitInfo> toolkits;
  std::vector<Counter> counters;
  std::string sandbox_problem;

  static auto Fields(auto& m) {
    return std::tie(m.version, m.epoch, m.toolkits, m.counters, m.sandbox_problem);
  }
};

struct DescribeRequest : Empty {
  static constexpr const char* kMethod = "/archd.v1.Cache/Describe";
  using Reply = Description;
};

// Each role includes those before it.
enum class Role : uint32_t { kRead, kBuild, kPublish, kAdmin };
inline constexpr std::array<std::string_view, 4> kRoleNames = {"read", "build", "publish", "admin"};
inline std::string_view RoleName(Role role) { return kRoleNames.at(static_cast<size_t>(role)); }

inline constexpr std::string_view kDefaultNamespace = "default";

struct Namespace {
  std::string name;
  std::string parent;
  uint64_t most_bytes = 0;
  uint32_t most_jobs = 0;

  static auto Fields(auto& m) { return std::tie(m.name, m.parent, m.most_bytes, m.most_jobs); }
};

struct TokenInfo {
  std::string name;
  Role role = Role::kRead;
  Namespace space;
  uint64_t created = 0;
  uint64_t expires = 0;

  static auto Fields(auto& m) { return std::tie(m.name, m.role, m.space, m.created, m.expires); }
};

struct Credentials {
  std::string token;
  std::string address;
  std::string ca_certificate;
  std::string server_name;

  static auto Fields(auto& m) {
    return std::tie(m.token, m.address, m.ca_certificate, m.server_name);
  }
};

struct CreateTokenRequest {
  static constexpr const char* kMethod = "/archd.v1.Admin/CreateToken";
  using Reply = Credentials;
  struct NotRepeatable;

  TokenInfo token;

  static auto Fields(auto& m) { return std::tie(m.token); }
};

struct TokenList {
  std::vector<TokenInfo> tokens;

  static auto Fields(auto& m) { return std::tie(m.tokens); }
};

struct ListTokensRequest : Empty {
  static constexpr const char* kMethod = "/archd.v1.Admin/ListTokens";
  using Reply = TokenList;
};

struct RevokeTokenRequest {
  static constexpr const char* kMethod = "/archd.v1.Admin/RevokeToken";
  using Reply = Empty;
  struct NotRepeatable;

  std::string name;

  static auto Fields(auto& m) { return std::tie(m.name); }
};

struct PurgeReply {
  uint64_t variants = 0;
  uint64_t bytes = 0;
  uint64_t epoch = 0;

  static auto Fields(auto& m) { return std::tie(m.variants, m.bytes, m.epoch); }
};

struct PurgeRequest {
  static constexpr const char* kMethod = "/archd.v1.Admin/Purge";
  using Reply = PurgeReply;

  std::string space;
  std::string source;
  std::string toolkit;
  std::string token;

  static auto Fields(auto& m) { return std::tie(m.space, m.source, m.toolkit, m.token); }
};

struct WarmReply {
  uint32_t total = 0;
  uint32_t compiled = 0;
  uint32_t present = 0;
  Strings failures;

  static auto Fields(auto& m) { return std::tie(m.total, m.compiled, m.present, m.failures); }
};

struct WarmRequest {
  static constexpr const char* kMethod = "/archd.v1.Cache/Warm";
  using Reply = WarmReply;

  std::vector<Target> targets;
  CudaVersion driver;
  uint64_t within_seconds = 0;

  static auto Fields(auto& m) { return std::tie(m.targets, m.driver, m.within_seconds); }
};

}  // namespace archd::impl
