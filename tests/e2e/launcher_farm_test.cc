// archd-nvcc in a build: sharing, stages, links, and a daemon that is away.
#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

#include "client/core/connection.h"
#include "common/base/resources.h"
#include "common/base/socket.h"
#include "common/model/protocol.h"
#include "tests/e2e/client/cache_age.h"
#include "tests/support/launching.h"

namespace archd::impl::test {
namespace {

namespace fs = std::filesystem;

std::string Architectures(std::initializer_list<int> numbers) {
  std::string options;
  for (const int number : numbers)
    options += Format(" -gencode arch=compute_{0},code=sm_{0}", number);
  return options;
}

class Farm : public InWorld {
 protected:
  Farm() { Write("h.cpp", "int f() { return N; }\n"); }
  std::string OnNewNode(const Strings& environment, int n = 1) {
    NewNode();
    const Launched launched = Launch(Format("-c h.cpp -DN={}", n), environment);
    EXPECT_THAT(launched.output, FailsWith(0, IsEmpty()));
    return launched.how();
  }
};

TEST_F(Farm, OnlyPublishersShare) {
  Daemon& daemon = StartDaemon({"--listen", "127.0.0.1:0"});
  unsetenv("ARCHD_SERVER");
  const std::string trusted = daemon.Token("main", "publish");
  const std::string reader = daemon.Token("laptop", "read");
  const std::string builder = daemon.Token("fleet", "build");
  const std::string fork =
      daemon.Token("fork", "publish", {"--namespace", "pr", "--parent", "default"});
  EXPECT_EQ(OnNewNode({reader}), "miss");
  EXPECT_EQ(Launch("-c h.cpp -DN=1", {reader}).how(), "local hit");
  EXPECT_EQ(OnNewNode({builder}), "miss");
  EXPECT_EQ(OnNewNode({trusted}), "miss");
  for (const std::string& config : {reader, builder, fork})
    EXPECT_EQ(OnNewNode({config}), "shared hit");
  EXPECT_EQ(OnNewNode({fork}, 2), "miss");
  EXPECT_EQ(OnNewNode({fork}, 2), "shared hit");
  EXPECT_EQ(OnNewNode({reader}, 2), "miss");
  EXPECT_EQ(daemon.Count("packages_published"), 2);
  const Endpoint endpoint =
      Config::Load({{"config", builder.substr(builder.find('=') + 1)}}).endpoints[0];
  EXPECT_THAT(ErrorOf([&] { Connection(endpoint).Call(PublishRequest()); }), HasSubstr("publish"));
}

// A token that is later purged has published k.cu for sm_90.
class Leak : public InWorld {
 protected:
  Leak() {
    unsetenv("ARCHD_SERVER");
    Write("k.cu", ValueKernel("1"));
    EXPECT_EQ(Launch(one, {daemon.Token("leaked", "publish")}).counts["stage_misses"], 2);
    NewNode();
  }
  // From another node, so that this one hears nothing.
  void AsAdmin(const Strings& command) const {
    ASSERT_EQ(Ctl(command, {"ARCHD_SERVER=" + daemon.address(), "ARCHD_CACHE_DIR=" + Path("admin")})
                  .status,
              0);
  }
  void Purge() const { AsAdmin({"purge", "--token", "leaked"}); }
  // The first call that is no local hit must run this many stages, and reuse none of the leak's.
  void ExpectCompiledAnew(const std::string& arguments, int stages) const {
    Launched launched;
    EXPECT_TRUE(
        Soon([&] { return (launched = Launch(arguments, {reader})).how() != "local hit"; }));
    EXPECT_EQ(launched.how(), "miss");
    EXPECT_EQ(launched.counts["stage_hits"], 0);
    EXPECT_EQ(launched.counts["stage_misses"], stages);
  }

  Daemon& daemon = StartDaemon({"--listen", "127.0.0.1:0"});
  const std::string reader = daemon.Token("laptop", "read");
  const std::string one = "-fatbin k.cu" + Architectures({90});
  const std::string two = "-fatbin k.cu" + Architectures({80, 90});
};

TEST_F(Leak, APurgeReachesRunnersAtTheirNextContact) {
  ASSERT_EQ(Launch(one, {reader}).how(), "shared hit");
  Purge();
  Write("h.cpp", "");
  ASSERT_EQ(Launch("-c h.cpp", {reader}).how(), "miss");
  ExpectCompiledAnew(one, 2);
}

TEST_F(Leak, APurgeReachesWarmRunnersWithinFiveMinutes) {
  ASSERT_EQ(Launch(one, {reader}).how(), "shared hit");
  Purge();
  EXPECT_EQ(Launch(one, {reader}).how(), "local hit");
  AgeLocalCache();
  ExpectCompiledAnew(one, 2);

  // What it has compiled by itself needs no daemon.
  Purge();
  AgeLocalCache();
  EXPECT_EQ(Launch(one, {reader}).how(), "local hit");
}

TEST_F(Leak, APurgeTakesWhatARunnerCompiledFromItsStages) {
  ASSERT_EQ(Launch(two, {reader}).counts["stage_hits"], 2);
  EXPECT_EQ(Launch(two, {reader}).how(), "local hit");
  Purge();
  AgeLocalCache();
  ExpectCompiledAnew(two, 4);
}

TEST_F(Leak, APurgeTakesWhatAnotherTokenPublishedFromItsStages) {
  ASSERT_EQ(Launch(two, {daemon.Token("honest", "publish")}).counts["stage_hits"], 2);
  NewNode();
  ASSERT_EQ(Launch(two, {reader}).how(), "shared hit");
  Purge();
  NewNode();
  ExpectCompiledAnew(two, 4);
}

TEST_F(Leak, ARunnerThatKnowsOfThePurgeCompilesOnceItsTokenIsRefused) {
  ASSERT_EQ(Launch(one, {reader}).how(), "shared hit");
  Purge();
  ASSERT_EQ(Ctl({"stats"}, {reader}).status, 0);
  AsAdmin({"token", "revoke", "laptop"});
  ExpectCompiledAnew(one, 2);
}

TEST_F(Leak, ASharedResultOutlastsAnOutage) {
  ASSERT_EQ(Launch(one, {reader}).how(), "shared hit");
  daemon.Stop();
  AgeLocalCache();
  EXPECT_EQ(Launch(one, {reader}).how(), "local hit");
}

TEST_F(Farm, ADaemonThatIsAwayCostsHitsOnly) {
  Daemon& daemon = StartDaemon();
  daemon.Pause();
  EXPECT_EQ(OnNewNode({}), "miss");
  EXPECT_THAT(Ctl({"explain"}).out, HasSubstr("has not answered"));
  EXPECT_EQ(Launch("-c h.cpp -DN=2").counts["daemon_failures"], 1);
  daemon.Resume();
  daemon.Stop();
  EXPECT_EQ(OnNewNode({}, 3), "miss");
  EXPECT_EQ(Launch("-c h.cpp -DN=3").how(), "local hit");
  EXPECT_THAT(Ctl({"stats"}).out, HasSubstr("1 hits (1 local, 0 shared), 0 misses"));
}

TEST_F(Farm, NoSettingFailsTheBuild) {
  StartDaemon();
  Write("file", "");
  for (const char* variable : {"ARCHD_CACHE_DIR=/proc/none", "ARCHD_CONFIG=none.toml",
                               "ARCHD_BASE_DIR=relative", "ARCHD_TOKEN=wrong"}) {
    fs::remove("h.o");
    const Output output = Execute(NvccCommand("-c h.cpp -DN=1"), {variable});
    EXPECT_EQ(output.status, 0) << output;
    EXPECT_TRUE(fs::exists("h.o")) << variable;
  }
  EXPECT_THAT(Execute(NvccCommand("-c h.cpp -DN=1"), {"ARCHD_BASE_DIR=relative"}).err,
              HasSubstr("not caching: the setting 'base_dir'"));
}

TEST_F(Farm, OneDaemonStartsAndThePipelineEnds) {
  fs::create_directory("bin");
  fs::create_symlink(Program("bin/archd-nvcc"), "bin/nvcc");
  Write("Makefile",
        "all: $(addsuffix .o,$(shell seq 16))\n.PHONY: all\n%.o:\n\t+nvcc -c h.cpp -DN=$* -o $@\n");
  Write("build", "#!/bin/sh\nmake -j16 | tee log\n");
  const std::string path = Format("PATH={}:{}:{}", Path("bin"), CudaPath("bin"), GetEnv("PATH"));
  const Launched launched = CountLaunches("", {"./build"}, {path});
  EXPECT_THAT(launched.output, FailsWith(0, IsEmpty()));
  EXPECT_EQ(launched.counts["misses"], 16);
  // Had the agent or the daemon held the pipe, it would have ended by now.
  ASSERT_TRUE(ConnectSocket(AgentSocket()));
  ASSERT_TRUE(Eventually([] { return static_cast<bool>(ConnectSocket(PrivateSocket())); }));
  EXPECT_THAT(ListFolder(UserCacheFolder()), ElementsAre("store-" + HostName()));
  // A call does not wait long for a daemon that is starting. All that reached one reached this one.
  const auto published = [] {
    return Ctl({"stats", "--json"}).json()["packages_published"].get<int>();
  };
  const int by_the_build = published();
  EXPECT_GE(by_the_build + launched.counts["daemon_failures"].get<int>(), 16);
  EXPECT_EQ(OnNewNode({}, 17), "miss");
  EXPECT_EQ(published(), by_the_build + 1);
}

TEST_F(Farm, WithNoNvccItSaysSo) {
  EXPECT_THAT(Execute({Program("bin/archd-nvcc"), "nvcc-99", "-c", "h.cpp"}),
              FailsWith(127, HasSubstr("there is no nvcc-99 on PATH")));
  EXPECT_THAT(Execute({Program("bin/archd-nvcc")}), FailsWith(2, HasSubstr("Usage")));
}

using Stages = WithDaemon;

TEST_F(Stages, ANewArchitectureCompilesOnlyItself) {
  Write("k.cu", ValueKernel("1"));
  ASSERT_EQ(Launch("-c k.cu" + Architectures({90})).counts["stage_misses"], 2);
  NewNode();
  const Launched more = Launch("-c k.cu" + Architectures({80, 90}));
  EXPECT_EQ(more.counts["stage_hits"], 2);
  EXPECT_EQ(more.counts["stage_misses"], 2);
  const std::string object = ReadFile("k.o");
  NewNode();
  ASSERT_EQ(Launch("-c k.cu" + Architectures({80, 90}), {"ARCHD_OFFLINE=1"}).counts["stage_hits"],
            0);
  EXPECT_TRUE(ReadFile("k.o") == object);
}

TEST_F(Stages, CodeThatReadsTheListIsCompiledAgain) {
  Write("k.cu",
        "constexpr int kList[] = {__CUDA_ARCH_LIST__};\n" + ValueKernel("sizeof kList / 4"));
  ASSERT_EQ(Launch("-fatbin k.cu" + Architectures({90})).how(), "miss");
  EXPECT_EQ(Launch("-fatbin k.cu" + Architectures({80, 90})).counts["stage_hits"], 0);
  EXPECT_EQ(ValuesIn("k.fatbin"), "2");
}

TEST_F(Stages, UnchangedPtxSkipsPtxasAndKeepsItsMessages) {
  Write("k.cu", "int Host() { return 1; }\n" + ValueKernel("77"));
  const Launched first = Launch("-c k.cu -Xptxas -v");
  Write("k.cu", "int Host() { return 2; }\n" + ValueKernel("77"));
  const Launched second = Launch("-c k.cu -Xptxas -v");
  EXPECT_EQ(second.counts["stage_hits"], 1);
  EXPECT_THAT(second.output.err, AllOf(HasSubstr("registers"), first.output.err));
}

TEST_F(Stages, ACompileAndLinkIsACachedCompileAndALink) {
  Write("main.cpp", "int Value();\nint main() { return Value(); }\n");
  Write("k.txt", "int Value() { return 7; }\n" + ValueKernel("1"));
  for (const char* how : {"miss, miss", "local hit, local hit"}) {
    fs::remove("app");
    EXPECT_EQ(Launch("-x cu main.cpp k.txt -lm -rdc=true -o app").how(), how);
    EXPECT_EQ(Execute({"./app"}).status, 7);
  }
  Write("b.cpp", "int Value() { return 8; }\n");
  EXPECT_EQ(Launch("-c main.cpp b.cpp").how(), "miss, miss");
  EXPECT_EQ(Launch("main.o b.o").how(), "link");
  EXPECT_EQ(Execute({"./a.out"}).status, 8);
  EXPECT_THAT(Launch("main.cpp").output, FailsWith(1, HasSubstr("undefined reference")));
}

// The most stages that ran at once, with this many tokens in the jobserver. The launcher sees a
// machine with `running` tasks, whatever else runs on this one.
size_t WidthWith(size_t tokens, unsigned running = 1) {
  mkfifo("tokens", 0600);
  const Fd fifo(open("tokens", O_RDWR | O_NONBLOCK));
  WriteAll(fifo.get(), std::string(tokens, '+'));
  WriteFile("loadavg", Format("0.00 0.00 0.00 {}/9999 1\n", running));
  Strings command = {
      "unshare", "-rm", "sh", "-c", R"(mount --bind loadavg /proc/loadavg && exec "$@")", "sh"};
  Strings call = NvccCommand(Format("-c k.cu -DN={}{}", running, tokens) + Architectures({80, 90}));
  call[1] = RealNvcc();  // Behind a script, the stages would not be this process's children.
  Append(command, call);
  Process process(
      command, {"MAKEFLAGS=-j9 --jobserver-auth=fifo:tokens", Format("NVCC_CCBIN={}", kSystemGxx)});
  size_t width = 0;
  Eventually(
      [&] {
        width = std::max(width, ChildrenOf(process.pid()).size());
        return ReadFile(Format("/proc/{}/stat", process.pid())).contains(") Z ");
      },
      Seconds(600));
  EXPECT_EQ(process.Wait().status, 0);
  std::string left(16, '\0');
  EXPECT_EQ(std::max<ssize_t>(read(fifo.get(), left.data(), left.size()), 0), tokens);
  return width;
}

TEST_F(Stages, RunSideBySideWithinTheJobserverAndTheIdleCores) {
  ASSERT_GE(AvailableCores(), 2);
  Write("k.cu", ValueKernel("N"));
  EXPECT_EQ(WidthWith(0), 1);
  EXPECT_EQ(WidthWith(1), 2);
  EXPECT_EQ(WidthWith(1, 9999), 1);
}

TEST_F(Stages, AnInterruptLeavesNothingBehind) {
  Write("k.cu", SlowKernel("1"));
  fs::create_directory("scratch");
  Process process(NvccCommand("-c k.cu"), {"TMPDIR=" + Path("scratch")});
  ASSERT_TRUE(Eventually([] {
    const Strings folders = ListFolder("scratch");
    return !folders.empty() && fs::exists("scratch/" + folders[0] + "/k.cpp4.ii");
  }));
  EXPECT_EQ(process.Signal(SIGTERM).status, 128 + SIGTERM);
  EXPECT_THAT(ListFolder("scratch"), IsEmpty());
  EXPECT_FALSE(fs::exists("k.o"));
}

}  // namespace
}  // namespace archd::impl::test
