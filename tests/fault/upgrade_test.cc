// What the last release stored opens whole. tests/run builds that release, and it does the writing.
#include "tests/fault/farm.h"

namespace archd::impl::test {
namespace {

class Upgrade : public WithBucket {
 protected:
  Upgrade() {
    Write("n.h", "#define N 1\n");
    Write("k.cu", "#include \"n.h\"\n" + ValueKernel("N"));
    Write("purged.cu", ValueKernel("2"));
    Write("other.cu", ValueKernel("3"));
  }

  static std::string OldCtl(Strings arguments, const Strings& environment = {}) {
    arguments.insert(arguments.begin(), DepsPath("release/bin/archctl"));
    const Output output = Execute(arguments, environment);
    EXPECT_EQ(output.status, 0) << output;
    return output.out;
  }

  // Has the release make tokens, revoke one, build, purge and bundle, in the store `folder`.
  void UseRelease(const std::string& folder, const Strings& flags) {
    Daemon old(Path(folder), flags, {},
               {"bash", "-c", R"(exec "$0" "${@:2}")", DepsPath("release/bin/archd")});
    old.Use();
    Write("team.toml", OldCtl({"token", "create", "team", "--role", "build", "--namespace", "team",
                               "--parent", "default", "--quota-jobs", "3"}));
    Write("revoked.toml", OldCtl({"token", "create", "revoked", "--role", "admin"}));
    OldCtl({"token", "revoke", "revoked"});
    tokens = OldCtl({"token", "list"});
    OldCtl({"build", "k.cu", "purged.cu", "--arch", "sm_90"}, As("team", old));
    OldCtl({"bundle", "k.cu", "--arch", "8.6", "-o", "results.bundle"});
    OldCtl({"purge", "--source", "purged.cu"});
    OldCtl({"stop"});
    old.Kill(SIGTERM);
  }

  void ExpectAllOfItIn(const Daemon& daemon) {
    NewNode();
    daemon.Use();
    EXPECT_THAT(tokens, HasSubstr("team"));
    EXPECT_EQ(Ctl({"token", "list"}).out, tokens);
    // The client's file has the certificate that the release made.
    EXPECT_THAT(Ctl({"warm", "--arch", "8.0"}, As("team", daemon)).out,
                HasSubstr("1 variants: 1 compiled"));
    EXPECT_EQ(Build({"k.cu", "--arch", "8.0"}, As("team", daemon)).origin(), "server");
    EXPECT_THAT(Build({"other.cu"}, As("revoked", daemon)).output.err, HasSubstr("revoked"));
    EXPECT_EQ(Build({"k.cu", "--arch", "8.6"},
                    {"ARCHD_BUNDLE=" + Path("results.bundle"), "ARCHD_OFFLINE=1"})
                  .kernels(),
              "value<1>");
  }

  Strings As(const std::string& token, const Daemon& daemon) const {
    return {"ARCHD_CONFIG=" + Path(token + ".toml"), "ARCHD_SERVER=" + daemon.tcp_address()};
  }

  std::string tokens;
};

TEST_F(Upgrade, AStoreAndABundle) {
  const Strings flags = {"--listen=127.0.0.1:0"};
  UseRelease("daemon", flags);
  ExpectAllOfItIn(Daemon(Path("daemon"), flags));
}

TEST_F(Upgrade, ABucketWithANewReplica) {
  const Strings flags = {"--listen=127.0.0.1:0", "--s3", minio.url()};
  UseRelease("old", flags);
  ExpectAllOfItIn(Daemon(Path("new"), flags));
}

TEST_F(Upgrade, AReplicasOwnStore) {
  const Strings flags = {"--listen=127.0.0.1:0", "--s3", minio.url()};
  UseRelease("replica", flags);
  ExpectAllOfItIn(Daemon(Path("replica"), flags));
}

}  // namespace
}  // namespace archd::impl::test
