// Never a wrong or stale image, and no needless miss.
#include <csignal>
#include <filesystem>
#include <set>

#include "tests/support/fixture.h"

namespace archd::impl::test {
namespace {

namespace fs = std::filesystem;

// Each case holds for both compilers.
class Staleness : public WithDaemon, public ::testing::WithParamInterface<const char*> {
 protected:
  static Built Get(Strings arguments = {}, const Strings& environment = {}) {
    arguments.insert(arguments.begin(), {"src/k.cu", "--compiler", GetParam()});
    return Build(arguments, environment);
  }
};
INSTANTIATE_TEST_SUITE_P(, Staleness, ::testing::Values("nvrtc", "nvcc"),
                         [](const auto& info) { return info.param; });

TEST_P(Staleness, AHeaderTwoIncludesDeep) {
  Write("src/k.cu", "#include <outer.h>\n" + ValueKernel("N"));
  Write("inc/outer.h", "#include \"deep/inner.h\"\n");
  Write("inc/deep/inner.h", "#define N 1\n");
  EXPECT_EQ(Get({"-Iinc"}).kernels(), "value<1>");
  EXPECT_EQ(Get({"-Iinc"}).origin(), "local");
  Write("inc/deep/inner.h", "#define N 2\n");
  EXPECT_EQ(Get({"-Iinc"}).kernels(), "value<2>");
  EXPECT_EQ(Counted("compiles"), 2);
}

TEST_P(Staleness, ComputedIncludes) {
  Write("src/k.cu", "#define NAME(x) <x.h>\n#include NAME(outer)\n" + ValueKernel("N"));
  Write("inc/outer.h", "#define INNER \"inner.h\"\n#include INNER\n");
  Write("inc/inner.h", "#define N 1\n");
  EXPECT_EQ(Get({"-Iinc"}).kernels(), "value<1>");
  EXPECT_EQ(Get({"-Iinc"}, {"ARCHD_OFFLINE=1"}).origin(), "local");
  const uint64_t failures = Counted("failures");
  NewNode();
  EXPECT_EQ(Get({"-Iinc"}).origin(), "server");
  EXPECT_EQ(Counted("failures"), failures);
  Write("inc/inner.h", "#define N 2\n");
  EXPECT_EQ(Get({"-Iinc"}).kernels(), "value<2>");
  EXPECT_EQ(Counted("compiles"), 2);
}

TEST_P(Staleness, SameLengthAndOlderTimeThenATouch) {
  Write("src/k.cu", "#include \"n.h\"\n" + ValueKernel("N"));
  const std::string header = Write("src/n.h", "#define N 1\n");
  ASSERT_TRUE(
      Eventually([&] { return FileStamp::Of(header)->Settled(); }));  // So that the memo takes it.
  EXPECT_EQ(Get().kernels(), "value<1>");
  const auto time = fs::last_write_time(header);
  for (const auto& [value, age] : {std::pair(2, 0), std::pair(3, 5)}) {
    Write("src/n.h", Format("#define N {}\n", value));
    fs::last_write_time(header, time - std::chrono::hours(age));
    EXPECT_EQ(Get().kernels(), Format("value<{}>", value));
  }
  fs::last_write_time(header, time + std::chrono::hours(1));
  EXPECT_EQ(Get().origin(), "local");
}

TEST_P(Staleness, AFileThatAppears) {
  Write("src/k.cu",
        "#include <cfg.h>\n#define PROBE \"probe.h\"\n#if __has_include(<extra.h>)\n#define E "
        "10\n#else\n#define E 0\n#endif\n"
        "#if __has_include(PROBE)\n#define P 100\n#else\n#define P 0\n#endif\n" +
            ValueKernel("N + E + P"));
  Write("b/cfg.h", "#define N 1\n");
  EXPECT_EQ(Get({"-Ia", "-Ib"}).kernels(), "value<1>");
  Write("a/cfg.h", "#define N 2\n");
  EXPECT_EQ(Get({"-Ia", "-Ib"}).kernels(), "value<2>");
  Write("b/extra.h", "");
  EXPECT_EQ(Get({"-Ia", "-Ib"}).kernels(), "value<12>");
  Write("src/probe.h", "");
  EXPECT_EQ(Get({"-Ia", "-Ib"}).kernels(), "value<112>");
  fs::remove("src/probe.h");
  EXPECT_EQ(Get({"-Ia", "-Ib"}).kernels(), "value<12>");
}

TEST_P(Staleness, AClientHeaderShadowsOneThatTheToolkitIncludes) {
  const bool nvcc = GetParam() == std::string("nvcc");
  Write("src/k.cu", Format("#include <{}>\n#ifndef MINE\n#define MINE 0\n#endif\n",
                           nvcc ? "cstdint" : "cuda/std/cstddef") +
                        ValueKernel("MINE"));
  EXPECT_EQ(Get({"-Iinc"}).kernels(), "value<0>");
  const char* name = nvcc ? "stdint.h" : "cuda/std/version";
  Write(Format("inc/{}", name), Format("#define MINE 1\n#include_next <{}>\n", name));
  EXPECT_EQ(Get({"-Iinc"}).kernels(), "value<1>");
}

TEST_P(Staleness, PathsWithDotsAndOneFileUnderTwoNames) {
  Write("src/k.cu",
        "#include \"../common/once.h\"\n#include <once.h>\n#include \"empty/../own.h\"\n#include "
        "<twin/t.h>\n#include <other/t.h>\n" +
            ValueKernel("Once::n + OWN + A + B"));
  Write("common/once.h", "#pragma once\nstruct Once { static constexpr int n = 1; };\n");
  Write("src/own.h", "#define OWN 10\n");
  MakeFolders(Path("src/empty"));
  // Equal in content, and yet two files, since their times differ.
  for (const char* twin : {"common/twin/t.h", "common/other/t.h"})
    Write(twin, "#pragma once\n#include \"v.h\"\n");
  std::filesystem::last_write_time(
      "common/twin/t.h", std::filesystem::last_write_time("common/twin/t.h") - Seconds(5));
  Write("common/twin/v.h", "#define A 100\n");
  Write("common/other/v.h", "#define B 1000\n");
  EXPECT_EQ(Get({"-Icommon", "-I./common/"}).kernels(), "value<1111>");
}

TEST_P(Staleness, AHitIsWhole) {
  Write("src/k.cu",
        "namespace { template <class T, int N> __global__ void k(T*) { int unused; } }\n");
  const Built cold = Get({"--kernel", "k<size_t, 4>"});
  EXPECT_THAT(cold.output.err, AllOf(HasSubstr("src/k.cu(1): warning"), HasSubstr("unused")));
  for (const char* origin : {"local", "server"}) {
    const Built warm = Get({"--kernel", "k<size_t, 4>"});
    EXPECT_EQ(warm.origin(), origin);
    EXPECT_EQ(warm.kernels(), "k<size_t, 4>");
    EXPECT_EQ(warm.variant["kernels"], cold.variant["kernels"]);
    EXPECT_EQ(warm.output.err, cold.output.err);
    NewNode();
  }
  EXPECT_EQ(Counted("compiles"), 1);
}

TEST_P(Staleness, ABrokenKernelFailsEachTimeInTheUsersOwnPaths) {
  Write("src/k.cu", "#include <cuda_fp16.h>\n#include <bad.h>\n" + ValueKernel("1"));
  Write("my inc/bad.h", "\n\n__device__ int f() { return nonsense; }\n");
  for (int i = 0; i < 3; ++i) {
    EXPECT_THAT(Get({"-I", "my inc"}).output,
                FailsWith(1, AllOf(HasSubstr("\nmy inc/bad.h(3): error"), HasSubstr("nonsense"),
                                   Not(HasSubstr("archd-")))));
  }
  EXPECT_EQ(Counted("failures"), 3);
  Write("my inc/bad.h", "");
  EXPECT_EQ(Get({"-I", "my inc"}).kernels(), "value<1>");
}

using Freshness = WithDaemon;

TEST_F(Freshness, ASourceThatChangesDuringTheCompile) {
  Write("k.cu", "#include \"n.h\"\n" + SlowKernel("kN"));
  Write("n.h", "enum { kN = 1 };\n");
  Process build(BuildCommand({"k.cu"}));
  ASSERT_TRUE(Eventually([&] { return daemon.Count("running") + Counted("compiles") > 0; }));
  Write("n.h", "enum { kN = 2 };\n");
  EXPECT_EQ(ReadBuild(build.Wait()).kernels(), "value<1>");
  Write("n.h", "enum { kN = 1 };\n");
  const Built again = Build({"k.cu"});
  EXPECT_EQ(again.kernels(), "value<1>");
  EXPECT_EQ(again.origin(), "local");
}

TEST_F(Freshness, AHeaderThatChangesBetweenScanAndUpload) {
  Write("k.cu", "#include \"n.h\"\n" + ValueKernel("N"));
  Write("n.h", "#define N 51\n");
  daemon.Pause();
  Process build(BuildCommand({"k.cu"}));
  // Its second thread starts when the scan is done.
  EXPECT_TRUE(
      Eventually([&] { return ListFolder(Format("/proc/{}/task", build.pid())).size() > 1; }));
  Write("n.h", "#define N 52\n");
  daemon.Resume();
  EXPECT_EQ(ReadBuild(build.Wait()).kernels(), "value<52>");
  Write("n.h", "#define N 51\n");
  EXPECT_EQ(Build({"k.cu"}).kernels(), "value<51>");
}

TEST_F(Freshness, EachOptionHasItsOwnKeyAndItsOwnCode) {
  Write("k.cu",
        "#include <cuda/std/cstdint>\nextern \"C\" __global__ void k(float* x) { for (int i = 0; i "
        "< 9; ++i) x[i] = x[i + 1] / sinf(*x); }\n");
  std::set<std::string> images;
  for (const Strings& options :
       std::vector<Strings>{{}, {"-G"}, {"-lineinfo"}, {"--use_fast_math"}, {"-Xptxas", "-O0"}}) {
    Strings arguments = {"k.cu", "-o", "k.fatbin", "--"};
    Append(arguments, options);
    EXPECT_EQ(Build(arguments).origin(), "compiled");
    images.insert(ReadFile("k.fatbin"));
  }
  EXPECT_EQ(images.size(), 5);
}

TEST_P(Staleness, DebugInformationNamesNoFolderOfTheDaemons) {
  Write("src/k.cu", "#include \"h.h\"\n__global__ void k(int* p) { *p = f(); }\n");
  Write("src/h.h", "__device__ int f() { return threadIdx.x; }\n");
  for (const char* option : {"-G", "-lineinfo"}) {
    EXPECT_EQ(Get({"-o", "k.fatbin", "--", option}).kernels(), "k");
    EXPECT_TRUE(ReadFile("k.fatbin").contains("k.cu"));
    EXPECT_FALSE(ReadFile("k.fatbin").contains("/tmp/archd-")) << option;
  }
}

TEST_F(Freshness, DamagedAndSwappedLocalEntriesAreReplaced) {
  Write("a.cu", ValueKernel("1"));
  Write("b.cu", ValueKernel("2"));
  const auto entries = [&] {
    std::set<std::string> paths;
    for (const auto& entry : fs::recursive_directory_iterator(GetEnv("ARCHD_CACHE_DIR"))) {
      if (entry.path().filename().string().size() == 64) paths.insert(entry.path());
    }
    return paths;
  };
  Build({"a.cu"});
  const std::string a = *entries().begin();
  Build({"b.cu"});
  const std::string b = *entries().begin() == a ? *entries().rbegin() : *entries().begin();
  const std::string whole = ReadFile(b);
  std::string flipped = whole;
  flipped[whole.size() / 2] ^= 1;
  for (const std::string& damaged : {ReadFile(a), std::string(whole.size(), '\0'),
                                     whole.substr(0, 900), flipped, std::string()}) {
    WriteFile(b, damaged);
    const Built built = Build({"b.cu"});
    EXPECT_EQ(built.kernels(), "value<2>");
    EXPECT_EQ(built.origin(), "server");
    EXPECT_EQ(ReadFile(b), whole);
  }
  EXPECT_EQ(Ctl({"cache", "--json"}).json()["damaged"], 1);
}

TEST_F(Freshness, AnotherFolderAndAnotherWayOfSavingHit) {
  Write("one/k.cu", "#include \"../inc/n.h\"\n#include <m.h>\n" + ValueKernel("N + M"));
  Write("inc/n.h", "#define N \\\n 1\n");
  Write("lib/m.h", "#define M 2\n");
  EXPECT_EQ(Build({"one/k.cu", "-Ilib"}).origin(), "compiled");
  NewNode();
  Write("else where/zwei \xc3\xa4/k.cu",
        "\xef\xbb\xbf" + ReplaceAll(ReadFile("one/k.cu"), "\n", "\r\n"));
  Write("else where/inc/n.h", "\xef\xbb\xbf#define N \\\r\n 1\r\n");
  Write("far/away/m.h", "#define M 2\r");
  const Built built = Build({Path("else where/zwei \xc3\xa4/k.cu"), "-I", "far/away"});
  EXPECT_EQ(built.origin(), "server");
  EXPECT_EQ(built.kernels(), "value<3>");
}

using OwnToolkit = InWorld;

TEST_F(OwnToolkit, AToolkitThatChangesUnderTheDaemon) {
  const std::string first = ScriptedToolkit("first", "echo by first");
  fs::create_symlink(first, "cuda");
  const Daemon& daemon = StartDaemon({"--toolkit", Path("cuda")});
  Write("k.cu", "#include <toolkit.h>\n" + ValueKernel("TOOLKIT_VALUE"));
  const auto expect = [&](const char* origin, const char* log, const char* kernel) {
    NewNode();
    const Built built = Build({"k.cu"});
    EXPECT_EQ(built.origin(), origin);
    EXPECT_EQ(built.output.err, log);
    EXPECT_EQ(built.kernels(), kernel);
  };
  expect("compiled", "by first\n", "value<1>");
  ScriptedToolkit("first", "echo by FIRST");
  expect("compiled", "by FIRST\n", "value<1>");
  fs::remove("cuda");
  fs::create_symlink(ScriptedToolkit("second", "echo by second"), "cuda");
  expect("compiled", "by second\n", "value<1>");
  ScriptedToolkit("second", "echo by first");  // The first again, by content.
  expect("server", "by first\n", "value<1>");
  Write("second/include/toolkit.h", "#define TOOLKIT_VALUE 2\n");
  expect("compiled", "by first\n", "value<2>");

  // A local cache learns of a change at its next contact, and explain names the part.
  ScriptedToolkit("second", "while [[ $(<\"$0\") != *'by the'' last'* ]]; do sleep 0.1; done");
  EXPECT_EQ(Build({"k.cu"}).origin(), "local");
  Ctl({"stats"});
  Process build(BuildCommand({"k.cu"}));
  ASSERT_TRUE(Eventually([&] { return daemon.Count("running") == 1; }));
  ScriptedToolkit("second", "echo by the last");
  EXPECT_EQ(build.Wait().err, "by the last\n");
  EXPECT_THAT(Ctl({"explain"}).out, HasSubstr("the toolkit's ptxas changed"));
}

TEST_F(OwnToolkit, TheDaemonsEnvironmentReachesNoCompile) {
  Write("extra/injected.h", "");
  StartDaemon({}, {"NVCC_APPEND_FLAGS=-DINJECTED", "NVCC_PREPEND_FLAGS=-DINJECTED",
                   "CPATH=" + Path("extra"), "CPLUS_INCLUDE_PATH=" + Path("extra")});
  Write("k.cu", "#if defined(INJECTED) || __has_include(<injected.h>)\n#error\n#endif\n" +
                    ValueKernel("1"));
  for (const char* compiler : {"nvcc", "nvrtc"})
    EXPECT_EQ(Build({"k.cu", "--compiler", compiler}).kernels(), "value<1>");
}

TEST_F(OwnToolkit, ARestartCompilesNothing) {
  Daemon& daemon = StartDaemon();
  Write("k.cu", "namespace { __global__ void hidden() {} }\n");
  const Built first = Build({"k.cu"});
  daemon.Stop();
  EXPECT_EQ(Build({"k.cu"}).origin(), "local");
  daemon.Start();
  NewNode();
  EXPECT_EQ(Build({"k.cu"}).variant["kernels"], first.variant["kernels"]);
  EXPECT_EQ(first.kernels(), "hidden");
  EXPECT_EQ(daemon.Count("compiles"), 0);
}

}  // namespace
}  // namespace archd::impl::test
