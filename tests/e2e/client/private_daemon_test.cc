// What a caller gets from the private daemon does not depend on who started it.
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <filesystem>

#include "common/base/locations.h"
#include "common/base/socket.h"
#include "tests/e2e/client/cache_age.h"
#include "tests/support/fixture.h"

namespace archd::impl::test {
namespace {

namespace fs = std::filesystem;

class CallersToolkit : public InWorld {
 protected:
  CallersToolkit() {
    Write("k.cu", "#include <toolkit.h>\n" + ValueKernel("TOOLKIT_VALUE"));
    ScriptedToolkit("one", "");
    ScriptedToolkit("two", "");
    Write("two/include/toolkit.h", "#define TOOLKIT_VALUE 2\n");
  }

  static std::string With(const std::string& variable) {
    return Build({"k.cu"}, {variable}).kernels();
  }
  static void AwaitStart(const Process& daemon) {
    ASSERT_TRUE(Eventually([&] { return daemon.err().contains("\"started\""); })) << daemon.err();
  }
};

TEST_F(CallersToolkit, IsUsedWhoeverStartedTheAgentAndADaemon) {
  EXPECT_EQ(With("CUDA_HOME=" + Path("one")), "value<1>");
  EXPECT_EQ(With("CUDA_HOME=two"), "value<2>");
  EXPECT_EQ(Build({"k.cu"}, {"CUDA_HOME", "CUDA_PATH=two"}).kernels(), "value<2>");
  EXPECT_EQ(Ctl({"stop"}).out, "The private daemon has stopped.\n");
  EXPECT_EQ(Ctl({"stop"}, {"CUDA_HOME=two"}).out, "No private daemon is running.\n");
  EXPECT_EQ(Build({"k.cu"}, {"CUDA_HOME=one", "ARCHD_OFFLINE=1"}).kernels(), "value<1>");
}

TEST_F(CallersToolkit, FollowsALinkAtOnce) {
  fs::create_symlink("one", "cuda");
  EXPECT_EQ(With("CUDA_HOME=" + Path("cuda")), "value<1>");
  fs::remove("cuda");
  fs::create_symlink("two", "cuda");
  EXPECT_EQ(With("CUDA_HOME=" + Path("cuda")), "value<2>");
}

TEST_F(CallersToolkit, IsSeenToChangeWhileNoDaemonRuns) {
  EXPECT_EQ(With("CUDA_HOME=" + Path("one")), "value<1>");
  Ctl({"stop"});
  Write("one/include/toolkit.h", "#define TOOLKIT_VALUE 3\n");
  AgeLocalCache();
  EXPECT_EQ(With("CUDA_HOME=" + Path("one")), "value<3>");
}

TEST_F(CallersToolkit, IsNotThatOfAnArchdFromAnotherShell) {
  const Process daemon({Program("bin/archd")}, {"CUDA_HOME=" + Path("one")});
  AwaitStart(daemon);
  EXPECT_EQ(With("CUDA_HOME=" + Path("two")), "value<2>");
}

TEST_F(CallersToolkit, YieldsToOneThatTheUserGaveToArchd) {
  Process daemon({Program("bin/archd"), "--toolkit", Path("one")});
  AwaitStart(daemon);
  EXPECT_EQ(With("CUDA_HOME=" + Path("two")), "value<1>");
  ASSERT_EQ(Ctl({"stop"}).out, "The private daemon has stopped.\n");
  EXPECT_EQ(daemon.Wait().status, 0);
}

TEST_F(CallersToolkit, OfAFallbackServesOnlyWhileTheServerIsAway) {
  Daemon& server = StartDaemon({"--toolkit", Path("one")});
  const Strings fallback = {"CUDA_HOME=" + Path("two"), "ARCHD_FALLBACK=1", "ARCHD_PATIENCE=0"};
  server.Stop();
  EXPECT_EQ(Build({"k.cu"}, fallback).kernels(), "value<2>");
  // A warm start does not sit out the patience.
  EXPECT_EQ(Build({"k.cu"}, {fallback[0], fallback[1], "ARCHD_PATIENCE=10m", "ARCHD_TIMEOUT=10m"})
                .origin(),
            "local");
  server.Start();
  EXPECT_TRUE(Soon([&] { return Build({"k.cu"}, fallback).kernels() == "value<1>"; }));
}

using PrivateProcess = InWorld;

TEST_F(PrivateProcess, DoesNotInheritItsStartersPriorityCoresOrLimits) {
  ASSERT_EQ(Execute({"nice", "-n", "7", "taskset", "-c", std::to_string(sched_getcpu()), "chrt",
                     "--batch", "0", "prlimit",
                     "--cpu=900:", "--fsize=999999999:", Program("bin/archctl"), "stats"})
                .status,
            0);
  pid_t process = 0;
  for (const std::string& name : ListFolder(RuntimeFolder())) {
    if (name.contains("daemon") && name.ends_with(".sock"))
      process = PeerProcess(ConnectSocket(JoinPath(RuntimeFolder(), name)));
  }
  ASSERT_GT(process, 0);
  if (geteuid() == 0) {  // Nobody else may lower a nice value.
    EXPECT_EQ(getpriority(PRIO_PROCESS, process), 0);
  }
  EXPECT_EQ(sched_getscheduler(process), SCHED_OTHER);
  cpu_set_t ours;
  cpu_set_t its;
  sched_getaffinity(0, sizeof ours, &ours);
  sched_getaffinity(process, sizeof its, &its);
  EXPECT_GE(CPU_COUNT(&its), CPU_COUNT(&ours));
  for (const auto resource : {RLIMIT_CPU, RLIMIT_FSIZE}) {
    rlimit limit{};
    ASSERT_EQ(prlimit(process, resource, nullptr, &limit), 0);
    EXPECT_EQ(limit.rlim_cur, limit.rlim_max);
  }
}

TEST_F(PrivateProcess, IsNotWhatSettingsMeanThatHaveLostTheirServer) {
  for (const char* text :
       {"", "# For ARCHD_CONFIG.\n", "server = ''\n", "server_name = 'archd'\n"}) {
    EXPECT_THAT(Ctl({"cache"}, {"ARCHD_CONFIG=" + Write("client.toml", text)}),
                FailsWith(2, HasSubstr("no server")))
        << text;
  }
  EXPECT_THAT(Ctl({"cache"}, {"ARCHD_TOKEN=archd.default.secret"}),
              FailsWith(2, HasSubstr("a token but no server")));
  EXPECT_EQ(Ctl({"cache"}, {"ARCHD_CONFIG=" + Write("client.toml", "cache_size = '1G'\n")}).status,
            0);
}

}  // namespace
}  // namespace archd::impl::test
