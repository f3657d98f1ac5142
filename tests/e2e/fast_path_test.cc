// Precompiled headers and pruning change no code.
#include <sys/stat.h>

#include <filesystem>

#include "common/base/locations.h"
#include "common/image/cubin.h"
#include "common/image/fatbin.h"
#include "tests/support/fixture.h"

namespace archd::impl::test {
namespace {

using Sections = std::map<std::string, std::string>;

// The machine code of each function.
Sections Instructions(std::string_view cubin) {
  const ElfFile file(cubin);
  Sections code;
  for (const ElfFile::Section& section : file.sections()) {
    if (section.name.starts_with(".text."))
      code.emplace(section.name, Digest::Of(file.Data(section)).Short());
  }
  return code;
}

class FastPath : public WithDaemon {
 protected:
  // The kernels' names, and " fast" if a precompiled header was used.
  std::string Get(const Strings& arguments) {
    const Json before = daemon.Stats();
    last = Build(arguments);
    daemon.Settle();
    const Json after = daemon.Stats();
    return last.kernels() +
           (after["precompiled_compiles"] > before["precompiled_compiles"] ? " fast" : "");
  }

  Built last;
};

class SameCode : public FastPath,
                 public ::testing::WithParamInterface<std::tuple<const char*, const char*>> {};
INSTANTIATE_TEST_SUITE_P(, SameCode,
                         ::testing::Values(std::tuple("saxpy", "-std=c++17"),
                                           std::tuple("unrolled_conv", "-std=c++17"),
                                           std::tuple("half_norm", "--use_fast_math"),
                                           std::tuple("cub_sort", "-std=c++17"),
                                           std::tuple("cute_gemm", "-std=c++17"),
                                           std::tuple("wmma_tile", "--fmad=false"),
                                           std::tuple("atomic_histogram", "-lineinfo"),
                                           std::tuple("cub_scan", "--maxrregcount=24")),
                         [](const auto& info) { return std::get<0>(info.param); });

TEST_P(SameCode, AsPlainNvrtc) {
  const std::string source = KernelPath(std::get<0>(GetParam()));
  const std::string option = std::get<1>(GetParam());
  const std::string cutlass = "-I" + DepsPath("cutlass/include");
  Process plain({Program("libexec/archd-peer"), "nvrtc", CudaPath(), source, "plain.cubin",
                 "-DSALT=3", cutlass, option});
  ASSERT_EQ(Build({source, "-DSALT=2", cutlass, "--", option}).output.status, 0);
  daemon.Settle();
  EXPECT_THAT(Get({source, "-DSALT=3", cutlass, "-o", "fast.fatbin", "--", option}),
              ::testing::EndsWith(" fast"));
  ASSERT_EQ(plain.Wait().status, 0);

  const std::string image = ReadFile("fast.fatbin");
  const std::string cubin = ReadFile("plain.cubin");
  EXPECT_THAT(Instructions(cubin), Not(IsEmpty()));
  EXPECT_EQ(Instructions(OnlyEntry(image).payload), Instructions(cubin));
  EXPECT_LE(ReadCubin(ElfFile(OnlyEntry(image).payload)).variables.size(), 4);
}

TEST_F(FastPath, PruningKeepsEveryVariableOfTheUsers) {
  Write("vars.h", "namespace cuda { __device__ float (*in_their_namespace)(float); }\n");
  Write("k.cu",
        "#include <cuda/std/limits>\n#include \"vars.h\"\n__device__ int unused; __constant__ "
        "float table[4];\nnamespace mine { static __device__ int hidden; }\n" +
            ValueKernel("1"));
  ASSERT_EQ(Build({"k.cu", "-o", "k.fatbin"}).compiler(), "nvrtc");
  const std::string image = ReadFile("k.fatbin");
  EXPECT_THAT(ReadCubin(ElfFile(OnlyEntry(image).payload)).variables,
              ::testing::UnorderedElementsAre("unused", "table", HasSubstr("hidden"),
                                              HasSubstr("in_their_namespace")));
}

TEST_F(FastPath, AnEditBehindThePrecompiledHeader) {
  Write("k.cu", "#include <s6.h>\n" + ValueKernel("N + SALT"));
  Write("b/s6.h", "#include \"deep.h\"\n");
  Write("b/deep.h", "#define N 10\n");
  EXPECT_EQ(Get({"k.cu", "-Ia", "-Ib", "-DSALT=1"}), "value<11>");
  EXPECT_EQ(Get({"k.cu", "-Ia", "-Ib", "-DSALT=2"}), "value<12> fast");
  Write("b/deep.h", "#define N 20\n");
  EXPECT_EQ(Get({"k.cu", "-Ia", "-Ib", "-DSALT=2"}), "value<22>");
  Write("b/deep.h", "#define N 10\n");
  Write("a/s6.h", "#define N 30\n");
  EXPECT_EQ(Get({"k.cu", "-Ia", "-Ib", "-DSALT=2"}), "value<32>");
  Get({"k.cu", "-Ia", "-Ib", "-DSALT=3"});
  EXPECT_EQ(Get({"k.cu", "-Ia", "-Ib", "-DSALT=4"}), "value<34> fast");
}

TEST_F(FastPath, ASweptMacroThatAHeaderReads) {
  int number = 0;
  for (const auto& [header, value] : std::map<std::string, std::string>{
           {"#if V > 5\n#define N 2\n#else\n#define N 1\n#endif\n", "2"},
           {"constexpr int N = V;\n", "7"},
           {"#define CAT(a, b) a##b\nconstexpr int N = CAT(V, );\n", "7"},
           {"#define CAT2(a, b) a##b\n#define CAT(a, b) CAT2(a, b)\nconstexpr int N = CAT(1, V);\n",
            "17"},
           {"#pragma nv_diag_suppress 54, 55\n#define S2(x) #x\n#define S(x) S2(x)\nconstexpr int "
            "N = S(V)[0] - '0';\n",
            "7"},
           {"#undef V\n#define V 40\n#define N V\n", "40"},
           {"#ifdef V\n#undef V\n#endif\nconstexpr int V = 50, N = 0;\n#define N V\n", "50"},
           {"#ifndef V\n#define V 0\n#endif\n#define N V\n", "7"}}) {
    const std::string name = Format("sweep{}.h", ++number);
    Write(name, header);
    Write("k.cu", Format("#include \"{}\"\n", name) + ValueKernel("N * 100 + SALT"));
    Get({"k.cu", "-DV=1", "-DSALT=1"});
    EXPECT_THAT(Get({"k.cu", "-DV=7", "-DSALT=1"}),
                ::testing::StartsWith(Format("value<{}01>", value)))
        << header;
    // What the header does not read can still be swept, unless it hides which macro it read.
    EXPECT_THAT(Get({"k.cu", "-DV=1", "-DSALT=2"}),
                ::testing::EndsWith(header.contains("suppress") ? "02>" : "02> fast"))
        << header;
  }
}

TEST_F(FastPath, AssertFollowsNdebug) {
  Write(
      "k.cu",
      "#include <cuda/std/cassert>\nextern \"C\" __global__ void k(int n) { assert(n > SALT); }\n");
  for (const char* salt : {"-DSALT=1", "-DSALT=2"}) {
    for (const bool debug : {true, false}) {
      Get({"k.cu", salt, debug ? "-DDEBUG" : "-DNDEBUG", "-o", "k.fatbin"});
      EXPECT_EQ(ReadFile("k.fatbin").contains("__assertfail"), debug);
    }
  }
  EXPECT_EQ(Counted("precompiled_compiles"), 2);
}

TEST_F(FastPath, LinesAndWarningsAreThoseOfAPlainCompile) {
  Write("warns.h", "#warning from the header\n");
  Write("k.cu",
        "// A comment.\n#include \"warns.h\"\n\n__global__ void k() { int unused = SALT; }\n" +
            ValueKernel("__LINE__"));
  EXPECT_EQ(Get({"k.cu", "-DSALT=1"}), "k value<6>");
  const std::string plain = last.output.err;
  EXPECT_EQ(Get({"k.cu", "-DSALT=2"}), "k value<6> fast");
  for (const char* line : {"warns.h(1): warning #1105-D: #warning directive: from the header",
                           "k.cu(4): warning #177-D"}) {
    EXPECT_THAT(plain, HasSubstr(line));
    EXPECT_THAT(last.output.err, HasSubstr(line));
  }
}

TEST_F(FastPath, AHeaderIncludedAgainUnderAnotherNameIsReadOnce) {
  Write("again.h", "#pragma once\n#ifdef N\n#undef N\n#define N 2\n#else\n#define N 1\n#endif\n");
  Write("k.cu",
        "#include \"again.h\"\nstruct Code;\n#include <again.h>\n" + ValueKernel("N * 10 + SALT"));
  EXPECT_EQ(Get({"k.cu", "-I.", "-DSALT=1"}), "value<11>");
  EXPECT_EQ(Get({"k.cu", "-I.", "-DSALT=2"}), "value<12>");
}

TEST_F(FastPath, SourcesShareAHeaderWhateverTheirCommentsAndLaterIncludes) {
  Write("start.h", "#define START 100\n");
  Write("a.cu", "// One.\n#include \"start.h\"\n" + ValueKernel("START + __LINE__"));
  Write("b.cu", "/* Two\n */\n # include \"start.h\"  // Too.\n" + ValueKernel("START + __LINE__"));
  EXPECT_EQ(Get({"a.cu"}), "value<104>");
  EXPECT_EQ(Get({"b.cu"}), "value<105> fast");
  Write("own.h", "#define OWN 7\n");
  Write("c.cu", "#include \"start.h\"\n#include \"own.h\"\n" + ValueKernel("START + OWN"));
  EXPECT_EQ(Get({"c.cu"}), "value<107> fast");
}

TEST_F(FastPath, TheIncludesBeforeAHeaderThatIsBeingEditedStayPrecompiled) {
  Write("steady.h", "#define STEADY 100\n");
  Write("k.cu", "#include \"steady.h\"\n#include \"edited.h\"\n" + ValueKernel("STEADY + N"));
  for (int n = 1; n <= 4; ++n) {
    Write("edited.h", Format("#define N {}\n", n));
    EXPECT_EQ(Get({"k.cu"}), Format("value<{}>{}", 100 + n, n > 2 ? " fast" : ""));
  }
  Write("steady.h", "#define STEADY 200\n");
  EXPECT_EQ(Get({"k.cu"}), "value<204>");
}

TEST_F(FastPath, AWarningNeverNamesTheFileThatMadeTheHeader) {
  Write("k.cu",
        "#define TWICE 1\n#include <cuda/std/cstddef>\n#define TWICE 2\n" + ValueKernel("SALT"));
  for (const char* salt : {"-DSALT=1", "-DSALT=2"}) {
    Get({"k.cu", salt});
    EXPECT_THAT(last.output.err, HasSubstr("macro \"TWICE\" (declared at line 1)"));
  }
}

TEST_F(FastPath, ALinkageBetweenDirectivesStays) {
  Write("k.cu",
        "#include <cuda/std/utility>\n#ifdef __cplusplus\nextern \"C\"\n#endif\n"
        "__global__ void k(int* p) { *p = SALT; }\n");
  for (const char* salt : {"-DSALT=1", "-DSALT=2", "-DSALT=3"}) {
    Get({"k.cu", salt});
    EXPECT_EQ(last.variant["kernels"][0]["symbol"], "k");
  }
  EXPECT_GE(Counted("precompiled_compiles"), 2);
}

TEST_F(FastPath, ALinkedFolderThatBecomesACopyIsRead) {
  Write("a/x.h", "#pragma once\n#define N 1\n");
  std::filesystem::create_directory_symlink("a", "b");
  Write("k.cu", "#include \"a/x.h\"\n#include \"b/x.h\"\n" + ValueKernel("N * 10 + SALT"));
  Get({"k.cu", "-DSALT=1"});
  EXPECT_EQ(Get({"k.cu", "-DSALT=2"}), "value<12> fast");
  std::filesystem::remove("b");
  Write("b/x.h", "#pragma once\n#undef N\n#define N 2\n");
  EXPECT_THAT(Get({"k.cu", "-DSALT=2"}), ::testing::StartsWith("value<22>"));
}

TEST_F(FastPath, TheBaseFileInAHeaderIsTheSource) {
  Write("base.h", "constexpr int N = sizeof(__BASE_FILE__);\n");
  Write("k.cu", "#include \"base.h\"\n" + ValueKernel("N - sizeof(__FILE__) + SALT"));
  EXPECT_EQ(Get({"k.cu", "--compiler", "nvrtc", "-DSALT=1"}), "value<1>");
  EXPECT_EQ(Get({"k.cu", "--compiler", "nvrtc", "-DSALT=2"}), "value<2>");
}

TEST_F(FastPath, PreIncludesAndKernelNamesWork) {
  Write("pre.h", "template <int N> __global__ void k() {}\n");
  Write("k.cu", "// Nothing but the name.\n");
  EXPECT_EQ(Get({"k.cu", "--kernel", "k<SALT>", "-DSALT=1", "--", "-include", "pre.h"}), "k<SALT>");
  Get({"k.cu", "--kernel", "k<SALT>", "-DSALT=2", "--", "-include", "pre.h"});
  EXPECT_EQ(last.variant["kernels"][0]["signature"], "void k<2>()");
}

using Budget = InWorld;

TEST_F(Budget, PrecompiledHeadersKeepToTheirSize) {
  const Daemon& daemon = StartDaemon({"--precompiled-size", "20M"});
  for (int i = 0; i < 4; ++i) {
    Write("k.cu", Format("#define FAMILY {}\n#include <cuda/std/cstddef>\n", i) + ValueKernel("1"));
    Build({"k.cu"});
    daemon.Settle();
    EXPECT_THAT(daemon.Count("precompiled_bytes"),
                AllOf(::testing::Gt(0), ::testing::Le(20 << 20)));
  }
}

// Faults are planted in the daemon's files.
class FaultyHeader : public InWorld {
 protected:
  FaultyHeader() { Write("k.cu", "#include \"n.h\"\n" + ValueKernel("N + SALT")); }

  // Has a header made for this value, and returns its file.
  std::string Precompile(const Daemon& daemon, int value) {
    Write("n.h", Format("#define N {}\n", value));
    for (const char* salt : {"-DSALT=1", "-DSALT=2"}) {
      Build({"k.cu", salt});
      daemon.Settle();
    }
    EXPECT_TRUE(Eventually([&] { return daemon.Count("auditing") == 0; }, Seconds(300)));
    for (const std::string& name : ListFolder(TemporaryFolder())) {
      if (!name.ends_with(Format("-{}", daemon.pid()))) continue;
      const std::string scratch = JoinPath(TemporaryFolder(), name);
      for (const std::string& file : ListFolder(scratch)) {
        if (file.ends_with(".pch") && known_.insert(file).second) return JoinPath(scratch, file);
      }
    }
    Fail(Code::kInternal, "there is no new precompiled header");
  }

 private:
  std::set<std::string> known_;
};

TEST_F(FaultyHeader, TheAuditReplacesAWrongResultAndTurnsThePathOff) {
  const Daemon& daemon = StartDaemon({"--audit-every", "1"});
  const std::string stale = ReadFile(Precompile(daemon, 10));
  WriteFile(Precompile(daemon, 20), stale);
  EXPECT_GT(daemon.Count("audits"), 0);
  EXPECT_EQ(daemon.Count("audit_differences"), 0);

  ASSERT_EQ(Build({"k.cu", "-DSALT=3"}).kernels(), "value<13>");
  ASSERT_TRUE(Eventually([&] { return daemon.Count("auditing") == 0; }, Seconds(300)));
  EXPECT_EQ(daemon.Count("audit_differences"), 1);
  const uint64_t fast_before = daemon.Count("precompiled_compiles");
  for (const int salt : {4, 5, 6}) {
    EXPECT_EQ(Build({"k.cu", Format("-DSALT={}", salt)}).kernels(), Format("value<2{}>", salt));
    daemon.Settle();
  }
  EXPECT_EQ(daemon.Count("precompiled_compiles"), fast_before);
  // Those calls brought the new epoch to the local cache.
  const Built again = Build({"k.cu", "-DSALT=3"});
  EXPECT_EQ(again.kernels(), "value<23>");
  EXPECT_EQ(again.origin(), "server");
}

TEST_F(FaultyHeader, ACompileThatItBreaksIsDonePlainly) {
  const Daemon& daemon = StartDaemon({"--job-time", "15s"});
  const std::string header = Precompile(daemon, 10);
  // Reading it now never ends.
  std::filesystem::remove(header);
  ASSERT_EQ(mkfifo(header.c_str(), 0600), 0);
  EXPECT_EQ(Build({"k.cu", "-DSALT=3"}).kernels(), "value<13>");
  EXPECT_FALSE(std::filesystem::exists(header));
}

using Audit = InWorld;

TEST_F(Audit, WhatDiffersBetweenTwoPlainCompilesIsNoDifference) {
  const Daemon& daemon = StartDaemon({"--audit-every", "1"});
  // With nothing to export, nvcc puts its process id into names, and so into line information.
  Write("k.cu",
        "#include <cuda/std/utility>\nstatic __device__ int f(int x) { return x * x; }\n"
        "template <int> __global__ void k(int* p) { *p = f(*p); }\n"
        "template __global__ void k<1>(int*);\n");
  for (const char* option : {"-lineinfo", "-Xptxas=-v"})
    ASSERT_EQ(Build({"k.cu", "--compiler", "nvcc", "--", option}).output.status, 0);
  ASSERT_TRUE(Eventually([&] { return daemon.Count("auditing") == 0; }, Seconds(300)));
  EXPECT_EQ(daemon.Count("audits"), 2);
  EXPECT_EQ(daemon.Count("audit_differences"), 0);
}

using Switches = InWorld;

TEST_F(Switches, EachFastPathCanBeTurnedOff) {
  Write("k.cu", "#include <cuda/std/utility>\n" + ValueKernel("SALT"));
  std::map<std::string, std::pair<uint64_t, size_t>> seen;  // Fast compiles, and variables.
  for (const char* name : {"precompiled-headers", "late-macros", "pruning"}) {
    const Daemon& daemon = StartDaemon({"--no-fast-path", name});
    NewNode();
    for (const char* salt : {"-DSALT=1", "-DSALT=2"}) {
      Build({"k.cu", salt, "-o", "k.fatbin"});
      daemon.Settle();
    }
    const std::string image = ReadFile("k.fatbin");
    seen[name] = {daemon.Count("precompiled_compiles"),
                  ReadCubin(ElfFile(OnlyEntry(image).payload)).variables.size()};
    EXPECT_EQ(daemon.Count("precompiled_bytes") == 0, name == std::string("precompiled-headers"));
  }
  EXPECT_EQ(seen["late-macros"].first, 0);
  EXPECT_EQ(seen["pruning"].first, 1);
  EXPECT_GT(seen["pruning"].second, seen["late-macros"].second);
}

TEST_F(Switches, APurgeDropsOnlyItsNamespacesHeaders) {
  const Daemon& daemon = StartDaemon();
  const std::string config =
      daemon.Token("other", "admin", {"--namespace", "other", "--address", daemon.address()});
  Write("k.cu", ValueKernel("1"));
  Build({"k.cu"});
  daemon.Settle();
  const uint64_t own = daemon.Count("precompiled_bytes");
  Build({"k.cu"}, {config});
  daemon.Settle();
  ASSERT_GT(daemon.Count("precompiled_bytes"), own);
  ASSERT_EQ(Ctl({"purge", "--namespace", "other"}).status, 0);
  EXPECT_EQ(daemon.Count("precompiled_bytes"), own);
}

}  // namespace
}  // namespace archd::impl::test
