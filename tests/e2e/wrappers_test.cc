// Compilers behind scripts: the launcher, the daemon and doctor go by what really runs.
#include <filesystem>

#include "tests/support/launching.h"

namespace archd::impl::test {
namespace {

namespace fs = std::filesystem;

class Wrappers : public InWorld {
 protected:
  Wrappers() {
    setenv("REAL_NVCC", RealNvcc().c_str(), 1);
    setenv("NVCC_CCBIN", kSystemGxx, 1);
    Write("k.cu", "#ifndef N\n#define N 0\n#endif\n" + ValueKernel("N"));
  }

  std::string Script(const std::string& name, std::string_view body) const {
    return Write(name, Format("#!/bin/sh\n{}\n", body));
  }
};

class LauncherWrappers : public Wrappers {
 protected:
  LauncherWrappers() { setenv("ARCHD_OFFLINE", "1", 1); }

  // How the call went, and the values that it compiled.
  static std::string Get(const std::string& nvcc, std::string_view arguments = "",
                         const Strings& environment = {}) {
    fs::remove("k.ptx");
    const Launched launched = LaunchWith(nvcc, Format("-ptx k.cu {}", arguments), environment);
    EXPECT_EQ(launched.output.status, 0) << launched.output;
    return Format("{}: {}", launched.how(), ValuesIn("k.ptx"));
  }
};

TEST_F(LauncherWrappers, AnNvccScriptIsKeyedByWhatItRunsEachTime) {
  const std::string nvcc = Script("bin/nvcc", R"(exec "$REAL_NVCC" -DN=${VALUE:-1} "$@")");
  EXPECT_EQ(Get(nvcc), "miss: 1");
  EXPECT_EQ(Get(nvcc), "local hit: 1");
  EXPECT_EQ(Get(nvcc, "", {"VALUE=2"}), "miss: 2");
  Script("bin/nvcc", R"x(NVCC_APPEND_FLAGS=-DN=$(cat value) "$REAL_NVCC" "$@")x");
  for (const auto& [value, outcome] :
       {std::pair("3", "miss: 3"), {"4", "miss: 4"}, {"3", "local hit: 3"}}) {
    Write("value", value);
    EXPECT_EQ(Get(nvcc), outcome);
  }
}

TEST_F(LauncherWrappers, AnNvccScriptMayDoAnythingAroundIt) {
  const std::string nvcc = Script("some folder/nvcc", Format(R"(echo before
env -i PATH=/usr/bin {} "$@" -o first.ptx || exit 7
sed s/ILl0E/ILl9E/g first.ptx >k.ptx)",
                                                             RealNvcc()));
  EXPECT_EQ(Get(nvcc), "miss: 9");
  EXPECT_EQ(Get(nvcc), "local hit: 9");
  const Output failed = LaunchWith(nvcc, "-ptx k.cu -DN=x").output;
  EXPECT_THAT(failed, FailsWith(7, HasSubstr("identifier \"x\" is undefined")));
  EXPECT_EQ(failed.out, "before\n");
}

TEST_F(LauncherWrappers, AScriptThatStartedNvccBeforeRunsInPlaceOfTheLauncher) {
  const std::string nvcc = Script("nvcc", R"(echo $PPID >parent
[ -n "$SKIP" ] || exec "$REAL_NVCC" "$@")");
  const auto is_in_place = [] { return ReadFile("parent") == Format("{}\n", getpid()); };
  EXPECT_EQ(Get(nvcc), "miss: 0");
  EXPECT_FALSE(is_in_place());
  EXPECT_EQ(Get(nvcc), "local hit: 0");
  EXPECT_TRUE(is_in_place());
  EXPECT_THAT(LaunchWith(nvcc, "-ptx k.cu", {"SKIP=1", "ARCHD_LOG=info"}).output.err,
              HasSubstr("neither is one nor starts one"));
}

TEST_F(LauncherWrappers, VariablesThatAScriptSetsThroughEnvReachNvcc) {
  const Strings outer = {"NVCC_APPEND_FLAGS=-DN=1"};
  for (const auto& [words, outcome] :
       {std::pair("", "miss: 1"),
        {"NVCC_APPEND_FLAGS=-DN=9 NVCC_APPEND_FLAGS=-DN=2", "miss: 2"},
        {"NVCC_APPEND_FLAGS= NVCC_PREPEND_FLAGS=-DN=3", "miss: 3"},
        {"--unset=NVCC_APPEND_FLAGS", "miss: 0"}}) {
    EXPECT_EQ(
        Get(Script("nvcc", Format(R"(exec /usr/bin/env {} "$REAL_NVCC" "$@")", words)), "", outer),
        outcome);
  }
}

TEST_F(LauncherWrappers, AScriptThatCallsTheLauncherIsCachedOnce) {
  const std::string nvcc =
      Script("nvcc", Format(R"(exec {} "$REAL_NVCC" "$@")", Program("bin/archd-nvcc")));
  EXPECT_EQ(Get(nvcc), "miss: 0");
  EXPECT_EQ(Get(nvcc), "local hit: 0");
}

TEST_F(LauncherWrappers, TheRealNvccMayHaveAnyName) {
  const std::string toolkit = LinkedToolkit(Path("toolkit"));
  fs::rename(toolkit + "/bin/nvcc", toolkit + "/bin/driver");
  EXPECT_EQ(Get(toolkit + "/bin/driver"), "miss: 0");
  EXPECT_EQ(Get(toolkit + "/bin/driver"), "local hit: 0");
}

TEST_F(LauncherWrappers, AHostScriptIsKeyedByWhatItRunsEachTime) {
  const std::string host = "-ccbin " + Script("g++", R"(/usr/bin/g++ -dumpversion >/dev/null
/usr/bin/g++ -DN=${VALUE:-1} "$@")");
  EXPECT_EQ(Get(RealNvcc(), host), "miss: 1");
  EXPECT_EQ(Get(RealNvcc(), host), "local hit: 1");
  EXPECT_EQ(Get(RealNvcc(), host, {"VALUE=2"}), "miss: 2");
  EXPECT_THAT(Ctl({"explain", "k.cu"}).out, HasSubstr("now /usr/bin/g++ -DN=2"));
  Write("include/n.h", "#define N 3\n");
  Script("g++", R"(exec env -i PATH=/usr/bin CPATH=include /usr/bin/g++ -include n.h "$@")");
  EXPECT_EQ(Get(RealNvcc(), host), "miss: 3");
  EXPECT_EQ(Get(RealNvcc(), host), "local hit: 3");
  Write("include/n.h", "#define N 4\n");
  EXPECT_EQ(Get(RealNvcc(), host), "miss: 4");
}

TEST_F(LauncherWrappers, AHostScriptMayTreatEachStageDifferently) {
  Write("k.cu", "int a_variable_of_the_host = 1;\n");
  const std::string call = "-c k.cu -ccbin " + Script("g++", R"(case " $* " in
  *" -c "*) echo "compiling with $EXTRA" >&2; exec /usr/bin/g++ "$@" $EXTRA ;;
  *) exec /usr/bin/g++ "$@" ;;
esac)");
  for (const auto& [extra, how] :
       {std::pair("-O1", "miss"), {"-fdata-sections", "miss"}, {"-O1", "local hit"}}) {
    const Launched launched = LaunchWith(RealNvcc(), call, {Format("EXTRA={}", extra)});
    EXPECT_EQ(launched.how(), how);
    EXPECT_EQ(launched.output.err, Format("compiling with {}\n", extra));
    EXPECT_EQ(ReadFile("k.o").contains(".data.a_variable"), extra[1] == 'f');
  }
}

TEST_F(LauncherWrappers, DebugInformationThatAHostScriptAddsTiesTheResultToItsFolder) {
  const std::string call = "-c h.cpp -ccbin " + Script("g++", R"(exec /usr/bin/g++ -g "$@")");
  for (const char* folder : {"first", "second"}) {
    Write(Format("{}/h.cpp", folder), "int x;\n");
    Strings command = NvccCommand(call);
    command[1] = RealNvcc();
    EXPECT_EQ(CountLaunches(folder, command).how(), "miss");
    EXPECT_TRUE(ReadFile(Format("{}/h.o", folder)).contains(Path(folder)));
  }
}

TEST_F(LauncherWrappers, AHostScriptThatGoesOnAfterTheCompilerRunsPlainlyAndSaysWhy) {
  Write("h.cpp", "int x;\n");
  const std::string call = "-c h.cpp -ccbin " + Path("g++");
  for (const auto& [rest, why] : {std::pair("; sleep 0", "sleep after the compiler"),
                                  {" 2>/dev/null", "redirects the compiler's messages"},
                                  {"; echo >>h.o", "it writes h.o"}}) {
    Script("g++", Format(R"(/usr/bin/g++ "$@"{})", rest));
    fs::remove("h.o");
    const Launched launched = LaunchWith(RealNvcc(), call, {"ARCHD_LOG=info"});
    EXPECT_EQ(launched.how(), "wrapper does more than run the compiler");
    EXPECT_THAT(launched.output, FailsWith(0, HasSubstr(why)));
    EXPECT_THAT(ReadFile("h.o"), ::testing::StartsWith("\177ELF"));
  }
}

TEST_F(LauncherWrappers, EveryCallThatIsNotCachedSaysWhy) {
  const Strings log = {"ARCHD_LOG=info"};
  const Launched other = LaunchWith(Script("nvcc", "exit 5"), "-c k.cu", log);
  EXPECT_EQ(other.how(), "compiler is not nvcc");
  EXPECT_THAT(other.output, FailsWith(5, HasSubstr("neither is one nor starts one")));
  EXPECT_THAT(Launch("-ptx k.cu --keep", log).output.err, HasSubstr("unsupported option (--keep)"));
  EXPECT_THAT(Launch("-ptx k.cu -DN=x", log).output.err, HasSubstr("\"compile error\""));
  EXPECT_EQ(Launch("-ptx k.cu --keep").output.err, "");
}

using DaemonWrappers = Wrappers;

TEST_F(DaemonWrappers, AHostScriptWorksInTheSandboxAndIsKeyedByWhatItRuns) {
  // The script reads a file that no compile may.
  Write("private/value", "1");
  const auto script = [&](const char* more) {
    return Script("g++",
                  Format(R"(exec /usr/bin/g++ -DN=$(cat {}){} "$@")", Path("private/value"), more));
  };
  const Daemon& daemon = StartDaemon({"--host-compiler", script("")});
  const auto build = [&] {
    NewNode();
    const Built built = Build({"k.cu", "--compiler", "nvcc"});
    return Format("{} {}", built.origin(), built.kernels());
  };
  EXPECT_EQ(build(), "compiled value<1>");
  EXPECT_EQ(daemon.Stats()["toolkits"][0]["host_compiler"], kSystemGxx);
  script("0");
  EXPECT_EQ(build(), "compiled value<10>");
  script(" ");
  EXPECT_EQ(build(), "server value<1>");
}

TEST_F(DaemonWrappers, TheDefaultCompilerOfThisMachineServesAsHostCompiler) {
  StartDaemon({"--toolkit", DepsPath("cuda-13.5"), "--host-compiler", FindOnPath("g++")});
  Write("k.cu", "#include <cstdint>\n#include <stdio.h>\n" + ValueKernel("__GNUC__"));
  EXPECT_EQ(Build({"k.cu", "--compiler", "nvcc"}).kernels(),
            Format("value<{}>", std::stoi(Execute({"g++", "-dumpversion"}).out)));
}

TEST_F(DaemonWrappers, AToolkitMayBeOnlyAScriptThatChoosesItsOwnOptionsAndHostCompiler) {
  Write("extra/n.h", "#define N (A + B)\n");
  Write("k.cu", "#include <n.h>\n" + ValueKernel("N"));
  Script("g++", R"(exec /usr/bin/g++ -DB=20 "$@")");
  Script("toolkit/bin/nvcc",
         Format(R"(exec "$REAL_NVCC" -ccbin {} -DA=1 -I{} "$@")", Path("g++"), Path("extra")));
  StartDaemon({"--toolkit", Path("toolkit")});
  EXPECT_EQ(Build({"k.cu"}).kernels(), "value<21>");
  Write("extra/n.h", "#define N (A * B)\n");
  NewNode();
  EXPECT_EQ(Build({"k.cu"}).kernels(), "value<20>");
}

TEST_F(Wrappers, DoctorJudgesTheHostCompilerThatNvccReallyUses) {
  const std::string too_new = Script("new/g++", R"(
[ "$1" = -dumpfullversion ] && exec echo 99.1.0
exec /usr/bin/g++ -U__GNUC__ -D__GNUC__=99 "$@")");
  const auto examine = [&](const std::string& host) {
    Script("first/nvcc", Format(R"(NVCC_CCBIN={} exec "$REAL_NVCC" "$@")", host));
    const Output output =
        Ctl({"doctor", "--json"}, {Format("PATH={}:{}:/usr/bin", Path("first"), Path("new"))});
    for (const Json& check : output.json()) {
      if (check["subject"] == "toolkit") return check;
    }
    return Json();
  };
  EXPECT_THAT(examine(kSystemGxx)["problems"], IsEmpty());
  EXPECT_THAT(examine(too_new)["problems"].dump(),
              HasSubstr("the host compiler is 99; install g++-"));
}

}  // namespace
}  // namespace archd::impl::test
