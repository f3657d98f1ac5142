// The private daemon, settings, and living inside other people's programs and builds.
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <filesystem>

#include "client/core/relay.h"
#include "common/base/locations.h"
#include "common/base/socket.h"
#include "tests/support/fixture.h"

namespace archd::impl::test {
namespace {

namespace fs = std::filesystem;

using Private = InWorld;

TEST_F(Private, OneDaemonStartsAndThePipelineEndsWithTheBuild) {
  Write("k.cu", ValueKernel("N"));
  // Run returns when every holder of the pipe has closed it, as `| tee log` does.
  const Finished make = impl::Run({{"/bin/bash", "-c",
                                    R"(for n in {1..16}; do
             ("$0" build k.cu --arch sm_90 -DN=$((n % 4)) 7>&1 >/dev/null; echo status $?) &
           done; wait)",
                                    Program("bin/archctl")}});
  EXPECT_THAT(Split(make.output, "\n"), AllOf(::testing::SizeIs(16), ::testing::Each("status 0")));
  // Had either held the pipe, it would have ended by now.
  ASSERT_TRUE(ConnectSocket(AgentSocket()));
  ASSERT_TRUE(ConnectSocket(PrivateSocket()));
  EXPECT_EQ(Ctl({"stats", "--json"}).json()["compiles"], 4);
  EXPECT_THAT(ListFolder(UserCacheFolder()), ElementsAre("store-" + HostName()));
  for (const std::string& path :
       {RuntimeFolder(), PrivateSocket(), UserCacheFolder() + "/store-" + HostName(),
        GetEnv("ARCHD_CACHE_DIR")}) {
    EXPECT_EQ(fs::status(path).permissions() & (fs::perms::group_all | fs::perms::others_all),
              fs::perms::none)
        << path;
  }

  const pid_t daemon = PeerProcess(ConnectSocket(PrivateSocket()));
  EXPECT_EQ(Ctl({"stop"}).out, "The private daemon has stopped.\n");
  EXPECT_TRUE(Eventually([&] {
    return !TryReadFile(Format("/proc/{}/cmdline", daemon)).value_or("").contains("archd");
  }));
  EXPECT_EQ(Build({"k.cu", "-DN=1"}).origin(), "local");
  EXPECT_EQ(Ctl({"stop"}).out, "No private daemon is running.\n");
  NewNode();
  EXPECT_EQ(Build({"k.cu", "-DN=1"}).origin(), "server");
}

TEST_F(Private, ArchdWithNoArgumentsIsFoundAndStopped) {
  Process daemon({Program("bin/archd")});
  ASSERT_TRUE(Eventually([] { return static_cast<bool>(ConnectSocket(PrivateSocket())); }));
  Write("k.cu", ValueKernel("1"));
  EXPECT_THAT(Execute({Program("bin/archd")}), FailsWith(1, HasSubstr("another daemon listens")));
  EXPECT_EQ(Build({"k.cu"}).origin(), "compiled");
  EXPECT_EQ(PeerProcess(ConnectSocket(PrivateSocket())), daemon.pid());
  ASSERT_EQ(Ctl({"stop"}).out, "The private daemon has stopped.\n");
  EXPECT_EQ(daemon.Wait().status, 0);
}

TEST_F(Private, ADaemonEndsWhenIdle) {
  EXPECT_EQ(Execute({Program("bin/archd"), "--idle-exit", "1"}).status, 0);
}

TEST_F(Private, AReplicasVariableIsNotForIt) {
  EXPECT_EQ(Ctl({"stats"}, {"ARCHD_REDIS=redis://127.0.0.1:1"}).status, 0);
}

TEST_F(Private, WithNoToolkitTheErrorSaysSo) {
  Write("k.cu", ValueKernel("1"));
  Write("empty/README", "");
  EXPECT_THAT(Build({"k.cu"}, {"CUDA_HOME=" + Path("empty")}).output,
              FailsWith(1, AllOf(HasSubstr("no usable CUDA toolkit"),
                                 HasSubstr("holds neither bin/nvcc nor NVRTC"))));
}

TEST_F(Private, AFolderThatOthersControlIsNotUsed) {
  Write("k.cu", ValueKernel("1"));
  fs::create_directory("xdg_runtime_dir/archd");
  fs::permissions("xdg_runtime_dir/archd", fs::perms::all);
  RuntimeFolder();
  EXPECT_EQ(fs::status("xdg_runtime_dir/archd").permissions(), fs::perms::owner_all);
  // As root a folder can be given away; anyone else finds one that is root's.
  const std::string theirs = geteuid() == 0 ? Path("theirs") : "/usr/share";
  MakeFolders(theirs);
  std::ignore = chown(theirs.c_str(), 65534, 65534);
  EXPECT_THAT(ErrorOf([&] { MakePrivateFolder(theirs); }), HasSubstr("belongs to another user"));
}

using Guest = WithDaemon;

TEST_F(Guest, TheLibraryBringsNothingIntoTheProcess) {
  Write("k.cu", ValueKernel("1"));
  const std::string library = Program("lib/libarchd.so");
  for (const Strings& order :
       {Strings{library, "libprotobuf.so"}, Strings{"libprotobuf.so", library}, Strings{library}}) {
    NewNode();
    Strings command = {Program("libexec/archd-guest")};
    Append(command, order);
    const Output output = Execute(command, FakeGpus("9.0"));
    EXPECT_EQ(output.status, 0);
    EXPECT_EQ(output.err, "");
    EXPECT_THAT(output.out,
                AllOf(HasSubstr("libarchd"), Not(HasSubstr("grpc")), Not(HasSubstr("libcuda"))));
    EXPECT_EQ(output.out.contains("protobuf"), order.size() == 2);
  }
  const std::string symbols = Execute({"nm", "-D", "--defined-only", "-j", library}).out;
  for (const std::string_view symbol : Split(symbols, "\n"))
    EXPECT_TRUE(Lower(symbol).starts_with("archd_")) << symbol;
}

TEST_F(Guest, WhatIsPreloadedReplacesNothingOfTheCxxRuntime) {
  for (const char* library : {"lib/libarchd-shim.so", "lib/archd/libarchd-trace.so"}) {
    EXPECT_THAT(Execute({"nm", "-D", "--defined-only", Program(library)}).out,
                AllOf(HasSubstr(" T "), Not(HasSubstr("_Z")), Not(HasSubstr("__cxa"))));
  }
}

TEST_F(Guest, ALocalCacheThatCannotBeUsedCostsOnlyHits) {
  Write("k.cu", "#include \"n.h\"\n" + ValueKernel("N"));
  Write("n.h", "#define N 1\n");
  for (const Strings& environment :
       {Strings{"ARCHD_CACHE_DIR=/proc/none"}, Strings{"ARCHD_CACHE_DIR=" + Path("k.cu")},
        Strings{"ARCHD_CACHE_SIZE=1"},
        Strings{"ARCHD_CACHE_DIR", "XDG_CACHE_HOME", "HOME=/proc/none"}}) {
    const Built built = Build({"k.cu"}, environment);
    EXPECT_EQ(built.kernels(), "value<1>") << environment[0];
    EXPECT_EQ(built.output.err, "");
  }
  unsetenv("HOME");
  unsetenv("XDG_CACHE_HOME");
  EXPECT_EQ(UserCacheFolder(), TemporaryFolder() + "/cache");
}

TEST_F(Guest, CacheShowsAndClearsOnlyItsOwn) {
  Write("k.cu", ValueKernel("1"));
  Build({"k.cu"});
  const std::string bystander = Write("node-1/notes/keep.txt", "mine");
  EXPECT_EQ(Ctl({"cache", "--json"}).json()["entries"], 1);
  EXPECT_THAT(Ctl({"cache", "clear"}).out, HasSubstr("Removed 1 entries"));
  EXPECT_EQ(ReadFile(bystander), "mine");
  EXPECT_THAT(Build({"k.cu"}, {"ARCHD_OFFLINE=1"}).output,
              FailsWith(1, HasSubstr("ARCHD_OFFLINE is set")));
}

TEST_F(Guest, SettingsAsPeopleSaveThem) {
  Write("k.cu", ValueKernel("1"));
  unsetenv("ARCHD_SERVER");
  const Strings config = {"ARCHD_CONFIG=" + Path("client.toml")};
  Write("client.toml",
        Format("\xef\xbb\xbf# Ours\r\n  Server = \" {} \"\r\ncache-size = '1 gb'\r\n",
               daemon.address()));
  EXPECT_EQ(Build({"k.cu"}, config).origin(), "compiled");
  EXPECT_EQ(Counted("compiles"), 1);
  Write("client.toml", "sever = 'x:1'\n");
  EXPECT_THAT(Build({"k.cu"}, config).output, FailsWith(2, HasSubstr("no setting 'sever'")));
  Write("client.toml", "\ntoken = archd.default.secret\n");
  EXPECT_THAT(Build({"k.cu"}, config).output,
              FailsWith(2, AllOf(HasSubstr("client.toml:2:"), Not(HasSubstr("secret")))));
  EXPECT_THAT(Build({"k.cu"}, {"ARCHD_SERVER=buildhost"}).output,
              FailsWith(2, HasSubstr("'buildhost' is not unix:PATH")));
}

using Installed = InWorld;

TEST_F(Installed, AProxyIsNotAsked) {
  const Fd proxy(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  ASSERT_EQ(bind(proxy.get(), reinterpret_cast<sockaddr*>(&address), size) |
                listen(proxy.get(), 8) |
                getsockname(proxy.get(), reinterpret_cast<sockaddr*>(&address), &size),
            0);
  for (const char* variable : {"http_proxy", "https_proxy", "grpc_proxy"})
    setenv(variable, Format("http://127.0.0.1:{}", ntohs(address.sin_port)).c_str(), 1);
  unsetenv("no_proxy");
  const Daemon& daemon = StartDaemon({"--listen", "127.0.0.1:0"});
  Write("k.cu", ValueKernel("1"));
  EXPECT_EQ(Build({"k.cu"}, {daemon.Token("ci", "build"), "ARCHD_SERVER"}).kernels(), "value<1>");
  pollfd waiting{proxy.get(), POLLIN, 0};
  EXPECT_EQ(poll(&waiting, 1, 0), 0);
}

TEST_F(Installed, TheTreeCanBeMovedAndNeedsOnlyGlibc) {
  ASSERT_EQ(Execute({"cmake", "--install", Program(""), "--prefix", "first"}).status, 0);
  fs::rename("first", "moved here");
  const std::string prefix = Path("moved here");
  for (const char* file : {"bin/archd", "bin/archctl", "lib/libarchd.so", "libexec/archd-worker"}) {
    const std::string needed = Execute({"ldd", JoinPath(prefix, file)}).out;
    for (const char* library :
         {"grpc", "protobuf", "rocksdb", "libssl", "libcrypto", "cuda", "not found"})
      EXPECT_THAT(needed, Not(HasSubstr(library))) << file;
    EXPECT_THAT(Execute({"readelf", "-d", JoinPath(prefix, file)}).out,
                AllOf(HasSubstr("NOW"), Not(HasSubstr(Program("")))));
  }
  Write("k.cu", "#include <cstdint>\n" + ValueKernel("1"));
  const Built built =
      ReadBuild(Execute({prefix + "/bin/archctl", "build", "k.cu", "--arch", "sm_90", "--json"}));
  EXPECT_EQ(built.compiler(), "nvcc") << built.output;
  EXPECT_EQ(RealPath(Format("/proc/{}/exe", PeerProcess(ConnectSocket(PrivateSocket())))),
            prefix + "/bin/archd");
}

}  // namespace
}  // namespace archd::impl::test
