// A node that only hits its local cache still hears of purges and of new toolkits.
#include "tests/e2e/client/cache_age.h"

#include "client/core/batch.h"
#include "tests/support/launching.h"

namespace archd::impl::test {
namespace {

using std::chrono::minutes;

class CacheAge : public InWorld {
 protected:
  CacheAge()
      : daemon(
            StartDaemon({"--listen", "127.0.0.1:0", "--toolkit", ScriptedToolkit("toolkit", "")})) {
    Write("k.cu", "#include <toolkit.h>\n" + ValueKernel("TOOLKIT_VALUE"));
    unsetenv("ARCHD_SERVER");
    UseToken("node", "build");
    EXPECT_EQ(Get().origin(), "compiled");
  }

  static Built Get(const Strings& environment = {}) { return Build({"k.cu"}, environment); }
  void UseToken(const std::string& name, const std::string& role) const {
    const std::string variable = daemon.Token(name, role);
    setenv("ARCHD_CONFIG", variable.substr(variable.find('=') + 1).c_str(), 1);
  }
  // From another node, so that this one hears nothing.
  void AsAdmin(const Strings& command) const {
    ASSERT_EQ(Ctl(command, {"ARCHD_CONFIG", "ARCHD_SERVER=" + daemon.address(),
                            "ARCHD_CACHE_DIR=" + Path("admin")})
                  .status,
              0);
  }
  void Purge() const { AsAdmin({"purge", "--source", "k.cu"}); }

  Daemon& daemon;
};

TEST_F(CacheAge, APurgeArrivesWithinFiveMinutes) {
  Purge();
  AgeLocalCache();
  EXPECT_TRUE(Soon([] { return Get().origin() == "compiled"; }));
}

TEST_F(CacheAge, ANewToolkitArrivesWithinFiveMinutes) {
  Write("toolkit/include/toolkit.h", "#define TOOLKIT_VALUE 2\n");
  AgeLocalCache();
  EXPECT_TRUE(Soon([] { return Get().kernels() == "value<2>"; }));
}

TEST_F(CacheAge, AClockThatWasSetBackDelaysNothing) {
  Purge();
  AgeLocalCache(minutes(-60));
  EXPECT_TRUE(Soon([] { return Get().origin() == "compiled"; }));
}

TEST_F(CacheAge, RecentContactAndOfflineStartsCallNobody) {
  const uint64_t before = daemon.Count("requests");
  AgeLocalCache(minutes(2));
  EXPECT_EQ(Get().origin(), "local");
  AgeLocalCache();
  EXPECT_EQ(Get({"ARCHD_OFFLINE=1"}).origin(), "local");
  EXPECT_EQ(daemon.Count("requests"), before + 1);  // With this question.
}

TEST_F(CacheAge, ASilentDaemonIsAskedOnceAndItsLateAnswerCounts) {
  Purge();
  AgeLocalCache();
  daemon.Pause();
  const Built first = Get({"ARCHD_LOG=info"});
  const Built second = Get({"ARCHD_LOG=info"});
  daemon.Resume();
  EXPECT_EQ(first.origin(), "local");
  EXPECT_THAT(first.output.err, HasSubstr("not checked"));
  EXPECT_EQ(second.origin(), "local");
  EXPECT_THAT(second.output.err, Not(HasSubstr("not checked")));
  EXPECT_TRUE(Soon([] { return Get().origin() == "compiled"; }));
}

TEST_F(CacheAge, ACacheOnlyLoadLosesWhatWasPurgedAndNothingElse) {
  Write("other.cu", ValueKernel("7"));
  ASSERT_EQ(Build({"other.cu"}).origin(), "compiled");
  const auto load = [](const char* file) {
    Request request{.file = file};
    request.spec.target = Target::Parse("sm_90");
    const Batch batch(std::make_shared<Config>(Config::Load()), {request}, {.cache_only = true});
    return ErrorOf([&] { batch.Get(0); });
  };
  ASSERT_EQ(load("k.cu"), "no error");
  Purge();
  AgeLocalCache();
  EXPECT_TRUE(Soon([&] { return load("k.cu").contains("is not in the"); }));
  EXPECT_EQ(load("other.cu"), "no error");
  EXPECT_EQ(daemon.Count("compiles"), 2);
}

TEST_F(CacheAge, AKnownPurgeAndARefusedTokenGiveAnError) {
  Purge();
  ASSERT_EQ(Ctl({"stats"}).status, 0);
  AsAdmin({"token", "revoke", "node"});
  EXPECT_THAT(Get().kernels(), HasSubstr("refuses"));
  daemon.Stop();
  EXPECT_NE(Get({"ARCHD_PATIENCE=0"}).output.status, 0);
  EXPECT_NE(Get({"ARCHD_OFFLINE=1"}).output.status, 0);
}

TEST_F(CacheAge, ARevokedTokenStopsHittingSinceItWouldHearOfNoPurge) {
  AsAdmin({"token", "revoke", "node"});
  AgeLocalCache();
  EXPECT_TRUE(Soon([] { return Get().kernels().contains("refuses"); }));
  UseToken("new", "build");
  EXPECT_EQ(Get().origin(), "local");
}

TEST_F(CacheAge, WhatTheDaemonNoLongerHasIsNotServedInAnOutage) {
  UseToken("reader", "read");
  Purge();
  ASSERT_EQ(Ctl({"stats"}).status, 0);
  EXPECT_THAT(Get().kernels(), HasSubstr("not in the cache"));
  daemon.Stop();
  EXPECT_NE(Get({"ARCHD_PATIENCE=0"}).output.status, 0);
}

using ShimCacheAge = InWorld;

TEST_F(ShimCacheAge, APurgeArrivesWithinFiveMinutes) {
  const Daemon& daemon = StartDaemon();
  Write("k.cu", "extern \"C\" __global__ void k() {}\n");
  ASSERT_EQ(
      Execute(NvccCommand("-fatbin k.cu -gencode arch=compute_80,code=compute_80", false)).status,
      0);
  Strings environment = FakeGpus("9.0");
  environment.emplace_back("ASAN_OPTIONS=verify_asan_link_order=0:detect_leaks=0");
  const auto compiles_after_run = [&] {
    EXPECT_EQ(
        Ctl({"run", "--", Program("libexec/archd-runtime"), "cuLibraryLoadData", "k.fatbin", "k"},
            environment)
            .status,
        0);
    return daemon.Count("compiles");
  };
  ASSERT_EQ(compiles_after_run(), 1);
  ASSERT_EQ(Ctl({"purge", "--namespace", "default"}, {"ARCHD_CACHE_DIR=" + Path("admin")}).status,
            0);
  EXPECT_EQ(compiles_after_run(), 1);
  AgeLocalCache();
  EXPECT_TRUE(Soon([&] { return compiles_after_run() == 2; }));
}

}  // namespace
}  // namespace archd::impl::test
