// TLS, tokens, roles, namespaces, and the wire API as other clients see it.
#include <filesystem>
#include <thread>

#include "common/model/keys.h"
#include "common/model/limits.h"
#include "common/model/record.h"
#include "tests/support/fixture.h"
#include "tests/support/wire.h"

namespace archd::impl::test {
namespace {

constexpr int kInvalidArgument = 3;
constexpr int kPermissionDenied = 7;
constexpr int kResourceExhausted = 8;
constexpr int kUnavailable = 14;
constexpr int kUnauthenticated = 16;

class Access : public InWorld {
 protected:
  explicit Access(const Strings& flags = {"--listen", "127.0.0.1:0"}) : daemon(StartDaemon(flags)) {
    unsetenv("ARCHD_SERVER");
    Write("k.cu", ValueKernel("N"));
  }
  // From a node that has nothing cached.
  Built Get(const std::string& config, int n = 1) {
    NewNode();
    return Build({"k.cu", Format("-DN={}", n)}, {config});
  }
  Output AsOwner(const Strings& arguments) const {
    return Ctl(arguments, {"ARCHD_SERVER=" + daemon.address()});
  }

  Daemon& daemon;
};

TEST_F(Access, TcpNeedsTlsAndAToken) {
  const std::string config = daemon.Token("ci", "build");
  EXPECT_EQ(Get(config).origin(), "compiled");
  Endpoint endpoint = EndpointOf(config);
  EXPECT_EQ(endpoint.address, daemon.tcp_address());
  EXPECT_EQ(Wire({endpoint.address, endpoint.token}).Call(DescribeRequest()).status, kUnavailable);
  for (const std::string& token : {std::string(), endpoint.token + "0", std::string("guess")}) {
    endpoint.token = token;
    EXPECT_EQ(Wire(endpoint).Call(DescribeRequest()).status, kUnauthenticated);
  }
  Endpoint impostor = EndpointOf(StartDaemon({"--listen", "127.0.0.1:0"}).Token("ci", "build"));
  EXPECT_THAT(Build({"k.cu", "-DN=2"}, {config, "ARCHD_SERVER=" + impostor.address}).output,
              FailsWith(3, HasSubstr("not one that this client trusts")));
}

TEST_F(Access, TokensAreListedRevokedExpiredHashedAndNeverLogged) {
  const std::string kept = daemon.Token("kept", "build");
  const std::string revoked = daemon.Token("revoked", "build");
  const std::string brief = daemon.Token("brief", "build", {"--expires", "1s"});
  EXPECT_THAT(AsOwner({"token", "list"}).out,
              AllOf(HasSubstr("kept"), HasSubstr("revoked"), HasSubstr("never")));
  EXPECT_THAT(AsOwner({"token", "create", "kept", "--role", "read"}),
              FailsWith(2, HasSubstr("exists")));
  EXPECT_EQ(Get(revoked).kernels(), "value<1>");
  EXPECT_EQ(AsOwner({"token", "revoke", "revoked"}).status, 0);
  EXPECT_THAT(Get(revoked).output, FailsWith(3, HasSubstr("revoked")));
  EXPECT_TRUE(Eventually([&] { return Get(brief).output.err.contains("'brief' expired"); }));
  EXPECT_EQ(AsOwner({"token", "revoke", EndpointOf(kept).token}).status, 1);

  // Requests are logged in the background, in order.
  ASSERT_TRUE(Eventually([&] { return daemon.log().contains("no token of that name"); }));
  std::string written = daemon.log();
  for (const auto& entry : std::filesystem::recursive_directory_iterator(daemon.store()))
    written += TryReadFile(entry.path()).value_or("");
  for (const std::string& config : {kept, revoked, brief})
    EXPECT_FALSE(written.contains(EndpointOf(config).token.substr(20)));

  // The certificate and the tokens outlive the cache.
  daemon.Stop();
  for (const std::string& name : ListFolder(daemon.store() + "/cache"))
    WriteFile(daemon.store() + "/cache/" + name, "damage");
  daemon.Start();
  const std::string address = "ARCHD_SERVER=" + daemon.tcp_address();
  EXPECT_EQ(Build({"k.cu", "-DN=1"}, {kept, address}).origin(), "compiled");
  EXPECT_EQ(Build({"k.cu", "-DN=2"}, {revoked, address}).output.status, 3);
}

TEST_F(Access, AFileThatGetsATokenIsClosedToOthers) {
  Execute({"bash", "-c", R"(umask 022; "$0" token create ci --role read > client.toml)",
           Program("bin/archctl")},
          {"ARCHD_SERVER=" + daemon.address()});
  EXPECT_THAT(ReadFile("client.toml"), HasSubstr("token = "));
  EXPECT_EQ(std::filesystem::status("client.toml").permissions(), std::filesystem::perms(0600));
}

TEST_F(Access, RolesBoundWhatATokenMayDo) {
  const std::string reader = daemon.Token("reader", "read");
  const std::string builder = daemon.Token("builder", "publish");
  EXPECT_THAT(Get(reader).output, FailsWith(3, HasSubstr("needs the role 'build'")));
  EXPECT_EQ(Get(builder).origin(), "compiled");
  EXPECT_EQ(Get(reader).origin(), "server");
  EXPECT_EQ(Wire(EndpointOf(reader)).Call(PutBlobsRequest()).status, kPermissionDenied);
  for (const Strings& command :
       {Strings{"token", "list"}, Strings{"token", "create", "x", "--role", "read"},
        Strings{"token", "revoke", "reader"}, Strings{"purge", "--source", "k.cu"}}) {
    EXPECT_THAT(Ctl(command, {builder}), FailsWith(3, HasSubstr("needs the role 'admin'")));
  }
  EXPECT_EQ(Ctl({"warm", "--arch", "sm_100"}, {reader}).status, 3);

  const std::string team = daemon.Token("lead", "admin", {"--namespace", "team"});
  EXPECT_THAT(Ctl({"token", "list"}, {team}).out,
              AllOf(HasSubstr("lead"), Not(HasSubstr("reader"))));
  EXPECT_EQ(Ctl({"token", "create", "own", "--role", "build"}, {team}).status, 0);
  EXPECT_EQ(
      Ctl({"token", "create", "x", "--role", "read", "--namespace", "default"}, {team}).status, 3);
  EXPECT_EQ(Ctl({"token", "create", "x", "--role", "read", "--parent", "default"}, {team}).status,
            3);
  EXPECT_EQ(Ctl({"token", "revoke", "reader"}, {team}).status, 1);
  EXPECT_EQ(Ctl({"purge", "--namespace", "default"}, {team}).status, 3);
  Ctl({"purge", "--source", "k.cu"}, {team});
  EXPECT_EQ(Get(reader).origin(), "server");
}

TEST_F(Access, NamespacesShareNothingEvenByDigest) {
  const std::string first = daemon.Token("first", "build", {"--namespace", "a"});
  const std::string second = daemon.Token("second", "build", {"--namespace", "b"});
  EXPECT_EQ(Get(first).origin(), "compiled");
  const std::string text = ReadFile("k.cu");
  const ResolveRequest request = Wire::Compile(text, {"--define-macro=N=1"});
  const auto ask = [&](const std::string& config) {
    return Decode<ResolveReply>(Wire(EndpointOf(config)).Call(request).replies.back());
  };
  EXPECT_EQ(ask(first).outcomes.size(), 1);
  EXPECT_THAT(ask(second).outcomes, IsEmpty());
  EXPECT_THAT(ask(second).missing, ElementsAre(Digest::Of(text)));
  // Nor does the local cache of one answer for the other.
  daemon.Settle();
  EXPECT_EQ(Build({"k.cu", "-DN=1"}, {second}).origin(), "compiled");
  EXPECT_EQ(daemon.Count("precompiled_compiles"), 0);
  // Though there is a precompiled header, which its own namespace gets.
  EXPECT_EQ(Get(first, 2).origin(), "compiled");
  EXPECT_EQ(daemon.Count("precompiled_compiles"), 1);
}

TEST_F(Access, AChildReadsItsParentAndWritesOnlyToItself) {
  const std::string main = daemon.Token("main", "build");
  const std::string fork = daemon.Token(
      "fork", "build",
      {"--namespace", "pr", "--parent", "default", "--quota-bytes", "4K", "--quota-jobs", "1"});
  EXPECT_EQ(Get(main, 1).origin(), "compiled");
  EXPECT_EQ(Get(fork, 1).origin(), "server");
  EXPECT_EQ(Get(fork, 2).origin(), "compiled");
  EXPECT_EQ(Get(main, 2).origin(), "compiled");
  const uint64_t before = daemon.Count("store_bytes");
  for (int n = 3; n < 12; ++n) EXPECT_EQ(Get(fork, n).kernels(), Format("value<{}>", n));
  EXPECT_TRUE(Eventually([&] { return daemon.Count("store_bytes") <= before + 4096; }));
  EXPECT_EQ(Get(main, 1).origin(), "server");
}

TEST_F(Access, PurgesReachTheStoreAndThenLocalCaches) {
  const std::string ci = daemon.Token("ci", "build");
  const std::string other = daemon.Token("other", "build", {"--namespace", "team"});
  Write("bystander.cu", ValueKernel("0"));
  EXPECT_THAT(AsOwner({"purge"}), FailsWith(2, HasSubstr("name a source")));
  Build({"bystander.cu"}, {other});
  for (const Strings& what :
       {Strings{"--source", "src/k.cu"}, Strings{"--token", "ci"},
        Strings{"--namespace", "default"}, Strings{"--toolkit", "13", "--namespace", "default"}}) {
    EXPECT_EQ(Build({"k.cu", "-DN=1"}, {ci}).origin(), "compiled") << what[0];
    Strings command = {"purge"};
    Append(command, what);
    EXPECT_THAT(AsOwner(command).out, HasSubstr("Purged 1 variants"));
    EXPECT_EQ(Build({"k.cu", "-DN=1"}, {ci}).origin(), "local");
    Ctl({"stats"}, {ci});
  }
  // With the daemon away, what is cached still serves.
  daemon.Stop();
  EXPECT_EQ(Build({"k.cu", "-DN=1"}, {ci}).origin(), "local");
  daemon.Start();
  NewNode();
  EXPECT_EQ(Build({"bystander.cu"}, {other, "ARCHD_SERVER=" + daemon.tcp_address()}).origin(),
            "server");
}

TEST_F(Access, UploadsAreCheckedAndCannotPoseAsResults) {
  const Wire wire(EndpointOf(daemon.Token("ci", "publish")));
  const Wire::Answer forged =
      wire.Call(PutBlobsRequest{{{Digest::Of(ReadFile("k.cu")), ValueKernel("666")}}});
  EXPECT_EQ(forged.status, kInvalidArgument);
  EXPECT_THAT(forged.message, HasSubstr("does not match its digest"));
  EXPECT_EQ(Get("ARCHD_SERVER=" + daemon.address()).kernels(), "value<1>");
}

TEST_F(Access, MalformedRequestsAndLimitsAreRefusedByName) {
  const Wire wire({daemon.address()});
  const std::string text = ValueKernel("1");
  const auto refusal = [&](const std::function<void(ResolveRequest&)>& spoil) {
    ResolveRequest request = Wire::Compile(text);
    spoil(request);
    return wire.Resolve(text, request).failure.message;
  };
  for (const std::string path : {"0//etc/x", "0/a/../../x", "/etc/x", "9/x", "0/..", "0/a\nb"}) {
    EXPECT_THAT(
        refusal([&](auto& request) { request.file_sets[0].files = {{path, Digest::Of(text)}}; }),
        ::testing::ContainsRegex("not a plain|out of range|number of a folder"))
        << path;
  }
  EXPECT_THAT(refusal([](auto& request) { request.actions[0].name = "../k.cu"; }),
              HasSubstr("has a folder in it"));
  EXPECT_THAT(refusal([](auto& request) { request.actions[0].file_set = 1; }),
              HasSubstr("no file set"));
  EXPECT_THAT(refusal([](auto& request) {
                request.actions[0].options = {"--compiler-options=-fplugin=x"};
              }),
              HasSubstr("not in canonical form"));
  for (const char* option : {"-ccbin=/bin/sh", "--options-file=x", "--run", "-o=x"}) {
    EXPECT_THAT(refusal([&](auto& request) { request.actions[0].options = {option}; }),
                HasSubstr("is refused"));
  }
  EXPECT_THAT(refusal([](auto& request) { request.actions[0].options = {"--include-path=/"}; }),
              HasSubstr("canonical"));
  EXPECT_THAT(refusal([](auto& request) { request.actions.resize(limits::kBatch + 1); }),
              HasSubstr("limit on batch size is 10000"));
  EXPECT_THAT(refusal([](auto& request) { request.file_sets[0].files.resize(limits::kFiles + 1); }),
              HasSubstr("limit on file count is 20000"));
  const Wire::Answer large =
      wire.Call(PutBlobsRequest{{{{}, std::string(limits::kFileBytes + 1, 'x')}}});
  EXPECT_EQ(large.status, kResourceExhausted);
  EXPECT_THAT(large.message, HasSubstr("limit on file size"));
  EXPECT_EQ(wire.Call(ResolveRequest::kMethod, "\xff\xff").status, kInvalidArgument);
  EXPECT_EQ(refusal([](auto& /*request*/) {}), "");
}

TEST_F(Access, HealthAndReflectionAnswer) {
  const Wire wire({daemon.address()});
  EXPECT_THAT(wire.Call("/grpc.health.v1.Health/Check", "").replies, ElementsAre("\x08\x01"));
  const std::string reflection = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo";
  EXPECT_THAT(wire.Call(reflection, "\x3a\x01*").replies,
              ElementsAre(AllOf(HasSubstr("archd.v1.Cache"), HasSubstr("archd.v1.Admin"))));
  EXPECT_THAT(wire.Call(reflection, std::string("\x22\x0e") + "archd.v1.Cache").replies,
              ElementsAre(HasSubstr("ResolveRequest")));
}

class Proxied : public Access {
 protected:
  Proxied() : Access({"--listen", "127.0.0.1:0", "--trusted-proxy"}) {}
};

TEST_F(Proxied, NeedsNeitherTlsNorATokenButGivesNoAdmin) {
  const std::string server = "ARCHD_SERVER=http://" + daemon.tcp_address();
  EXPECT_EQ(Get(server).origin(), "compiled");
  EXPECT_EQ(Ctl({"token", "list"}, {server}).status, 3);
  EXPECT_EQ(Get(daemon.Token("team", "build", {"--namespace", "team"})).origin(), "compiled");
}

TEST_F(Proxied, MayPublishOnlyIfTheDaemonIsToldSo) {
  const Digest key = Digest::Of("package");
  const auto publish = [&](const Daemon& target) {
    return Wire({target.tcp_address()})
        .Call(PublishRequest{key, SealRecord(key, 0, "object", Packing::kPlain)})
        .status;
  };
  EXPECT_EQ(publish(daemon), kPermissionDenied);
  EXPECT_EQ(
      publish(StartDaemon({"--listen=127.0.0.1:0", "--trusted-proxy", "--proxy-role=publish"})), 0);
  EXPECT_THAT(Execute({Program("bin/archd"), "--proxy-role=admin"}),
              FailsWith(2, HasSubstr("--proxy-role")));
}

using OwnCertificate = InWorld;

TEST_F(OwnCertificate, IsTakenAndItsKeyStaysHome) {
  ASSERT_EQ(
      Execute({"openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test",
               "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "key.pem", "-out", "cert.pem"})
          .status,
      0);
  Write("both.pem", ReadFile("cert.pem") + ReadFile("key.pem"));
  const std::string config =
      StartDaemon({"--listen", "127.0.0.1:0", "--tls-cert", "both.pem", "--tls-key", "key.pem"})
          .Token("ci", "build");
  EXPECT_EQ(EndpointOf(config).ca_certificate, ReadFile("cert.pem"));
  Write("k.cu", ValueKernel("1"));
  EXPECT_EQ(Build({"k.cu"}, {config, "ARCHD_SERVER"}).origin(), "compiled");
  EXPECT_THAT(
      ErrorOf([&] {
        StartDaemon({"--listen", "127.0.0.1:0", "--tls-cert", "key.pem", "--tls-key", "key.pem"});
      }),
      HasSubstr("holds no PEM certificate"));
}

}  // namespace
}  // namespace archd::impl::test
