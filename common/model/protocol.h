// The messages of proto/archd/v1/archd.proto, which specifies them. A test keeps the two in step.
#pragma once

#include "common/model/action.h"
#include "common/model/published.h"

namespace archd::impl {

// Clients send this with each call, as the metadata kProtocolHeader; none means 1. It is raised
// when a daemon can no longer do right by older clients, for a request's kOldestProtocol.
inline constexpr uint64_t kProtocol = 2;
inline constexpr const char* kProtocolHeader = "archd-protocol";

struct Failure {
  Code code = Code::kOk;
  std::string message;
  std::string log;
  std::string missing_header;

  explicit operator bool() const { return code != Code::kOk; }
  static Failure From(const std::exception& error) { return {AsError(error).code(), error.what()}; }
  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.code}, Field{2, m.message}, Field{3, m.log}, Field{4, m.missing_header});
  }
};

struct Outcome {
  uint32_t action = 0;
  bool compiled = false;
  std::string record;  // A result; or, alone or beside a failure, a hint.
  Failure failure;

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.action}, Field{2, m.compiled}, Field{3, m.record}, Field{4, m.failure});
  }
};

struct ResolveReply {
  uint64_t epoch = 0;
  std::vector<Outcome> outcomes;
  std::vector<Digest> missing;

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.epoch}, Field{2, m.outcomes}, Field{3, m.missing});
  }
};

// Each request names its method and its reply, and says if a second call would answer otherwise.
struct ResolveRequest {
  static constexpr const char* kMethod = "/archd.v1.Cache/Resolve";
  using Reply = ResolveReply;

  std::vector<FileSet> file_sets;
  std::vector<Action> actions;

  static void Fields(auto& m, auto visit) { visit(Field{1, m.file_sets}, Field{2, m.actions}); }
};

struct Empty {
  static void Fields(auto& /*message*/, auto visit) { visit(); }
};

struct Blob {
  Digest digest;
  std::string content;

  static void Fields(auto& m, auto visit) { visit(Field{1, m.digest}, Field{2, m.content}); }
};

struct PutBlobsRequest {
  static constexpr const char* kMethod = "/archd.v1.Cache/PutBlobs";
  using Reply = Empty;

  std::vector<Blob> blobs;

  static void Fields(auto& m, auto visit) { visit(Field{1, m.blobs}); }
};

struct LookupReply {
  uint64_t epoch = 0;
  bool may_publish = false;
  std::vector<Pointer> pointers;
  std::string piece;
  bool has_bucket = false;

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.epoch}, Field{2, m.may_publish}, Field{3, m.pointers}, Field{4, m.piece},
          Field{5, m.has_bucket});
  }
};

struct LookupRequest {
  static constexpr const char* kMethod = "/archd.v1.Cache/Lookup";
  using Reply = LookupReply;

  Digest list;
  Digest package;
  bool notes_only = false;
  bool from_bucket = false;
  Digest action;

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.list}, Field{2, m.package}, Field{3, m.notes_only}, Field{4, m.from_bucket},
          Field{5, m.action});
  }
};

struct PublishRequest {
  static constexpr const char* kMethod = "/archd.v1.Cache/Publish";
  using Reply = Empty;
  // Older clients do not say whose results went into theirs, so a purge could not follow.
  static constexpr uint64_t kOldestProtocol = 2;

  Digest package;
  std::string record;
  std::vector<Link> links;
  std::string source;
  CudaVersion toolkit;
  std::vector<Digest> derived_from;
  std::vector<KeyedResult> actions;

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.package}, Field{2, m.record}, Field{3, m.links}, Field{4, m.source},
          Field{5, m.toolkit}, Field{6, m.derived_from}, Field{7, m.actions});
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

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.version}, Field{2, m.folder}, Field{3, m.found_by}, Field{4, m.compilers},
          Field{5, m.architectures}, Field{6, m.host_compiler}, Field{7, m.problem},
          Field{8, m.parts});
  }
};

struct Counter {
  std::string name;
  uint64_t value = 0;

  static void Fields(auto& m, auto visit) { visit(Field{1, m.name}, Field{2, m.value}); }
};

struct Description {
  std::string version;
  uint64_t epoch = 0;
  std::vector<ToolkitInfo> toolkits;
  std::vector<Counter> counters;
  std::string sandbox_problem;

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.version}, Field{2, m.epoch}, Field{3, m.toolkits}, Field{4, m.counters},
          Field{5, m.sandbox_problem});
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
  uint64_t max_bytes = 0;
  uint32_t max_jobs = 0;

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.name}, Field{2, m.parent}, Field{3, m.max_bytes}, Field{4, m.max_jobs});
  }
};

struct TokenInfo {
  std::string name;
  Role role = Role::kRead;
  Namespace name_space;
  uint64_t created = 0;
  uint64_t expires = 0;

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.name}, Field{2, m.role}, Field{3, m.name_space}, Field{4, m.created},
          Field{5, m.expires});
  }
};

struct Credentials {
  std::string token;
  std::string address;
  std::string ca_certificate;
  std::string server_name;

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.token}, Field{2, m.address}, Field{3, m.ca_certificate},
          Field{4, m.server_name});
  }
};

struct CreateTokenRequest {
  static constexpr const char* kMethod = "/archd.v1.Admin/CreateToken";
  using Reply = Credentials;
  struct NotRepeatable;

  TokenInfo token;

  static void Fields(auto& m, auto visit) { visit(Field{1, m.token}); }
};

struct TokenList {
  std::vector<TokenInfo> tokens;

  static void Fields(auto& m, auto visit) { visit(Field{1, m.tokens}); }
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

  static void Fields(auto& m, auto visit) { visit(Field{1, m.name}); }
};

struct PurgeReply {
  uint64_t variants = 0;
  uint64_t bytes = 0;
  uint64_t epoch = 0;

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.variants}, Field{2, m.bytes}, Field{3, m.epoch});
  }
};

struct PurgeRequest {
  static constexpr const char* kMethod = "/archd.v1.Admin/Purge";
  using Reply = PurgeReply;

  std::string name_space;
  std::string source;
  std::string toolkit;
  std::string token;

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.name_space}, Field{2, m.source}, Field{3, m.toolkit}, Field{4, m.token});
  }
};

struct WarmReply {
  uint32_t total = 0;
  uint32_t compiled = 0;
  uint32_t present = 0;
  Strings failures;

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.total}, Field{2, m.compiled}, Field{3, m.present}, Field{4, m.failures});
  }
};

struct WarmRequest {
  static constexpr const char* kMethod = "/archd.v1.Cache/Warm";
  using Reply = WarmReply;

  std::vector<Target> targets;
  CudaVersion driver;
  uint64_t within_seconds = 0;

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.targets}, Field{2, m.driver}, Field{3, m.within_seconds});
  }
};

}  // namespace archd::impl
