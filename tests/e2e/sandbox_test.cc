// What a compile can reach, and what bounds it.
#include "server/worker/sandbox.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "tests/support/fixture.h"

namespace archd::impl::test {
namespace {

class Confinement : public InWorld {
 protected:
  // No source can run a program, so a toolkit's ptxas stands in for a compiler that one has
  // subverted.
  Output CompileWith(std::string_view script) {
    ScriptedToolkit("toolkit", script);
    Write("k.cu", "#include <toolkit.h>\n" + ValueKernel("1"));
    NewNode();
    return Build({"k.cu"}).output;
  }
  Daemon& Start(Strings flags = {}) {
    Append(flags, {"--toolkit", ScriptedToolkit("toolkit", "")});
    return StartDaemon(flags);
  }

  void ExpectSourcesReachNothing(const Daemon& daemon) {
    const std::string secret = Write("outside/secret.h", "#error SECRET\n");
    const std::string up = "../../../../../../../../..";
    for (const char* compiler : {"nvrtc", "nvcc"}) {
      Write("src/k.cu", ValueKernel("1"));
      EXPECT_EQ(Build({"src/k.cu", "--compiler", compiler}).kernels(), "value<1>");
      for (const std::string& text :
           {Format("#include \"{}\"\n", secret), Format("#include <{}/FORMAT>\n", daemon.store()),
            Format("#if __has_include(\"{}\")\n#endif\n", Path("outside/absent.h")),
            Format("#define P <{}{}>\n#include P\n", up, secret),
            Format("#line 1 \"{}\"\nnonsense", secret),
            Format("__global__ void k() {{ asm(\".incbin \\\"{}\\\"\"); }}", secret)}) {
        Write("src/k.cu", text);
        const Output output = Build({"src/k.cu", "--compiler", compiler}).output;
        EXPECT_NE(output.status, 0) << compiler << text;
        EXPECT_THAT(output.out + output.err, Not(::testing::ContainsRegex("SECRET|archd store")))
            << compiler << text;
      }
    }
  }
};

TEST_F(Confinement, ASourceReadsNothingOutsideItsFiles) {
  ExpectSourcesReachNothing(StartDaemon());
  Write("src/k.cu", Format("#include \"{}\"\n", Path("outside/secret.h")));
  EXPECT_THAT(Build({"src/k.cu"}).output, FailsWith(1, HasSubstr("give its folder with -I")));
}

TEST_F(Confinement, ACompilerReachesNoFileNetworkOrProcess) {
  const Daemon& daemon = Start({"--listen", "127.0.0.1:0"});
  const std::string victim = Write("victim", "whole");
  const Output output =
      CompileWith(Format(R"(
try() {{ type "$1" >/dev/null; if ("$@") >/dev/null 2>&1; then echo "could $*"; fi; }}
connect() {{ exec 9<>/dev/tcp/127.0.0.1/{3}; }}
try cat {0}/FORMAT; try ls {0}; try ls ..; try cat /proc/{2}/environ
try touch ../x; try touch {1}.new; try truncate -s 0 {1}; try chmod 777 {1}; try rm {1}; try ln {1} x; try ln -s {1} y
try kill -0 {2}; try connect; try setsid true
try cp /usr/bin/true tmp/true; try tmp/true)",
                         daemon.store(), victim, daemon.pid(), daemon.tcp_address().substr(10)));
  EXPECT_EQ(output.status, 0);
  EXPECT_EQ(output.err, "could cp /usr/bin/true tmp/true\n");
  EXPECT_EQ(ReadFile(victim), "whole");
}

TEST_F(Confinement, ASystemCallIsRefusedUnlessItIsKnownToBeHarmless) {
  constexpr long kSetXattrAt = 463;  // Newer than most headers, and than libseccomp's table.
  constexpr long kFileSetAttr = 469;
  const std::string victim = Write("readable/victim", "whole");
  MakeFolders("scratch");
  const Sandbox sandbox;
  const auto confined = [&] {
    const pid_t parent = getppid();
    cpu_set_t cores;
    sched_getaffinity(parent, sizeof cores, &cores);
    sandbox.Enter({Path("readable")}, Path("scratch"));
    const Fd file(open(victim.c_str(), O_RDONLY));
    std::string passed = file ? "passed: open" : "passed:";
    const auto attempt = [&](const char* name, long result) {
      if (result != -1 || errno != ENOSYS) passed += Format(" {}", name);
    };
    long flags = 0;
    attempt("setxattrat", syscall(kSetXattrAt, AT_FDCWD, victim.c_str(), 0, "user.x", nullptr, 0));
    attempt("file_setattr", syscall(kFileSetAttr, AT_FDCWD, victim.c_str(), nullptr, 0, 0));
    attempt("attributes", ioctl(file.get(), FS_IOC_SETFLAGS, &flags));
    attempt("truncation", open(victim.c_str(), O_RDONLY | O_TRUNC));
    attempt("signals", fcntl(file.get(), F_SETOWN, parent));
    attempt("affinity", sched_setaffinity(parent, sizeof cores, &cores));
    // The kernel would refuse these flags together, so no process is made either way.
    attempt("namespace", syscall(SYS_clone, CLONE_NEWUSER | CLONE_FS, 0, 0, 0, 0));
    attempt("clone3", syscall(SYS_clone3, nullptr, 0));
    std::jthread([&] { passed += " thread"; }).join();
    WriteAll(STDERR_FILENO, passed + ".");
    syscall(SYS_exit_group, 0);
  };
  EXPECT_EXIT(confined(), ::testing::ExitedWithCode(0), "passed: open thread\\.");
}

TEST_F(Confinement, TimeMemoryProcessesAndOutputAreBounded) {
  Start({"--job-time", "2s"});
  EXPECT_THAT(CompileWith("sleep 60"), FailsWith(3, HasSubstr("time limit of 2 s")));
  const Daemon& daemon = Start({"--job-memory", "400M"});
  EXPECT_THAT(CompileWith("dd if=/dev/urandom bs=600M count=1 iflag=fullblock | sleep 60"),
              FailsWith(3, HasSubstr("memory limit of 400 MiB")));
  EXPECT_THAT(CompileWith("for i in {1..40}; do sleep 60 & done; wait"),
              FailsWith(3, HasSubstr("limit of 32 processes")));
  const Output chatty = CompileWith("yes 'a long line of a very talkative compiler' | head -c 20M");
  EXPECT_EQ(chatty.status, 0);
  EXPECT_THAT(chatty.err.size(), AllOf(::testing::Gt(15 << 20), ::testing::Lt(17 << 20)));
  daemon.Settle();
  // Only the spare worker is left.
  const pid_t fork_server = ChildrenOf(daemon.pid()).at(0);
  EXPECT_TRUE(Eventually([&] { return ChildrenOf(fork_server).size() <= 1; }));
  EXPECT_EQ(daemon.Count("compiles"), 1);
}

TEST_F(Confinement, AStoreThatCompilesCouldReadIsRefused) {
  const std::string toolkit = ScriptedToolkit("toolkit", "");
  Daemon daemon(toolkit + "/lib/inside", {"--toolkit", toolkit});
  EXPECT_THAT(daemon.Stats()["toolkits"][0]["problem"], HasSubstr("compiles could read"));
}

TEST_F(Confinement, WithoutASandboxOnlyTheOwnerIsServed) {
  const Daemon& daemon = StartDaemon({"--listen", "127.0.0.1:0"}, {},
                                     {Program("libexec/archd-restrict"), "no-landlock"});
  EXPECT_EQ(daemon.started()["listen"], daemon.address());
  EXPECT_THAT(daemon.log(),
              AllOf(HasSubstr("only the owner is served"), HasSubstr("Landlock is not available")));
  EXPECT_EQ(daemon.Stats()["sandboxed"], false);
  Write("k.cu", ValueKernel("1"));
  EXPECT_EQ(Build({"k.cu"}).kernels(), "value<1>");
  // No key covers a file outside, so a source still may not use one.
  Write("k.cu", Format("#include \"{}\"\n", Write("outside.h", "")));
  EXPECT_THAT(Build({"k.cu"}).output, FailsWith(1, HasSubstr("lies outside")));
}

// As in a container: no capabilities, no namespaces, and as another user if we are root.
TEST_F(Confinement, ItWorksUnprivilegedAndAnotherUserHits) {
  namespace fs = std::filesystem;
  ASSERT_EQ(Execute({"cmake", "--install", Program(""), "--prefix", "prefix"}).status, 0);
  const std::string toolkit = ScriptedToolkit("toolkit", "ls .. 2>/dev/null || echo confined");
  for (const std::string& name :
       ListFolder(toolkit + "/lib")) {  // Their folder may be closed to that user.
    const std::string link = JoinPath(toolkit + "/lib", name);
    const std::string library = RealPath(link);
    fs::remove(link);
    fs::copy_file(library, link);
  }
  Write("theirs/k.cu", "#include <toolkit.h>\n" + ValueKernel("1"));
  fs::permissions(Path(""), fs::perms::others_exec, fs::perm_options::add);
  fs::permissions("theirs", fs::perms::all);
  const auto restricted = [&](Strings command) {
    command.insert(command.begin(), {Program("libexec/archd-restrict"), "unprivileged"});
    return command;
  };
  const Strings home = {"XDG_RUNTIME_DIR=" + Path("theirs/run"),
                        "ARCHD_CACHE_DIR=" + Path("theirs/cache"),
                        "ARCHD_SERVER=unix:" + Path("theirs/socket")};
  ASSERT_EQ(Execute(restricted({"/bin/mkdir", "theirs/run"})).status, 0);
  Process daemon(restricted({"prefix/bin/archd", "--listen", "unix:theirs/socket", "--store",
                             "theirs/store", "--toolkit", toolkit}),
                 home);
  const Output theirs =
      Execute(restricted({"prefix/bin/archctl", "build", "theirs/k.cu", "--arch", "sm_90"}), home);
  EXPECT_EQ(theirs.err, "confined\n") << daemon.err();
  Write("ours/k.cu", ReadFile("theirs/k.cu"));
  EXPECT_EQ(Build({"ours/k.cu"}, {home[2]}).origin(), "server");
  Execute(restricted({"prefix/bin/archctl", "stop"}), home);
  EXPECT_EQ(daemon.Signal(SIGTERM).status, 0);
}

}  // namespace
}  // namespace archd::impl::test
