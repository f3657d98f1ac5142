// What CUDA 13.3 to 13.5 brought, and what a later release may.
#include "client/launcher/call/arguments.h"
#include "tests/support/launching.h"

namespace archd::impl::test {
namespace {

constexpr const char* kTileSource = R"(#include <cuda_tile.h>
extern "C" __tile_global__ void fill(float* p) { *p = 7; }
)";

class NewestToolkit : public InWorld {
 protected:
  NewestToolkit() {
    Write("k.cu", "extern \"C\" __global__ void k(int* p) { *p = 1; }\n");
    Write("tile.cu", kTileSource);
  }

  Daemon& Serve(Strings flags = {}) {
    Append(flags, {"--toolkit", DepsPath("cuda-13.5")});
    return StartDaemon(flags);
  }
  void Nvcc(std::string_view arguments) const {
    Strings command = NvccCommand(arguments, false);
    command[0] = nvcc;
    const Output output = Execute(command);
    ASSERT_EQ(output.status, 0) << output;
  }
  static std::string Codes(std::string_view codes) {
    std::string options;
    for (const std::string_view code : Split(codes, " "))
      options += Format(" -gencode arch=compute_{},code={}", code.substr(code.find('_') + 1), code);
    return options;
  }
  static std::string Verdict(const std::string& file, const char* gpu,
                             const char* driver = "13.5") {
    const Output output = Ctl({"doctor", file, "--arch", gpu, "--driver", driver, "--json"});
    return Format("{} {}", output.status, output.json()["verdict"].get<std::string>());
  }
  static Output UnderShim(const std::string& file, const char* gpu) {
    Strings environment = FakeGpus(gpu, "13.5");
    Append(environment, {"FAKE_REPORT=1", "ASAN_OPTIONS=verify_asan_link_order=0:detect_leaks=0"});
    return Ctl({"run", "--", Program("libexec/archd-runtime"), "cuLibraryLoadData", file, "k"},
               environment);
  }

  const std::string nvcc = DepsPath("cuda-13.5/bin/nvcc");
};

TEST_F(NewestToolkit, NvrtcReadsTheUsersHeadersAndItsLookupsCount) {
  const Daemon& daemon = Serve();
  Write("h.cuh", "#include <n.h>\n");
  Write("b/n.h", "#define N 1\n");
  const auto build = [&](int more) {
    Write("v.cu", "#include \"h.cuh\"\n" + ValueKernel(Format("N + {}", more)));
    return Build({"v.cu", "--compiler", "nvrtc", "-I", "a", "-I", "b"}).kernels();
  };
  EXPECT_EQ(build(0), "value<1>");
  daemon.Settle();
  EXPECT_EQ(build(10), "value<11>");
  EXPECT_EQ(daemon.Count("precompiled_compiles"), 1);
  Write("a/n.h", "#define N 2\n");
  EXPECT_EQ(build(10), "value<12>");
}

TEST_F(NewestToolkit, RubinIsBuiltForAndItsLimitsAreKnown) {
  Serve();
  EXPECT_EQ(Build({"k.cu", "--arch", "10.7", "--shared", "300K"}).arch(), "sm_107a");
  EXPECT_THAT(Build({"k.cu", "--arch", "10.7", "--shared", "10M"}).output,
              FailsWith(1, HasSubstr("over sm_107's limit")));
  EXPECT_THAT(Build({"k.cu", "--arch", "14.0", "--shared", "10M"}).output,
              FailsWith(0, HasSubstr("capability 14.0 on shared memory and clusters are unknown")));
}

TEST_F(NewestToolkit, TheDaemonBuildsTileKernelsWithEitherCompiler) {
  Serve();
  for (const char* compiler : {"nvrtc", "nvcc"}) {
    const auto build = [&](const char* file, const char* target, const char* option) {
      return Build({file, "--compiler", compiler, "--arch", target, "-o", "t.fatbin", "--",
                    "-std=c++20", option});
    };
    EXPECT_EQ(build("tile.cu", "9.0", "-enable-tile").kernels(), "fill");
    EXPECT_EQ(Verdict("t.fatbin", "9.0"), "0 native");
    const Built portable = build("tile.cu", "compute_100", "-enable-tile");
    EXPECT_EQ(portable.kernels(), "fill");
    EXPECT_EQ(portable.variant["oldest_driver"], "13.5");
    EXPECT_EQ(Verdict("t.fatbin", "10.0"), "0 jit");
    EXPECT_THAT(build("tile.cu", "9.0", "-lineinfo").output,
                FailsWith(1, HasSubstr("-enable-tile")));
  }
  EXPECT_EQ(Build({"k.cu", "--", "-std=c++20", "-enable-tile"}).kernels(), "k");
  Write("both.cu", kTileSource + ReadFile("k.cu"));
  EXPECT_THAT(Build({"both.cu", "--", "-std=c++20", "-enable-tile"}).output,
              FailsWith(1, HasSubstr("with -tile-only and with -simt-only")));
  EXPECT_EQ(Build({"both.cu", "--", "-std=c++20", "-enable-tile", "-tile-only"}).kernels(), "fill");
  EXPECT_EQ(Build({"both.cu", "--", "-std=c++20", "-enable-tile", "-simt-only"}).kernels(), "k");
}

TEST_F(NewestToolkit, DoctorKnowsTileIr) {
  Nvcc("-std=c++20 -enable-tile -c tile.cu -arch=compute_100");
  EXPECT_EQ(Verdict("tile.o", "10.0"), "0 jit");
  EXPECT_THAT(
      Ctl({"doctor", "tile.o", "--gpu", "B200", "--driver", "580"}).out,
      AllOf(HasSubstr("Tile IR for compute_100"), HasSubstr("a driver for CUDA 13.5 (R620)")));
  // The Tile IR of a source with no tile kernel is no reason to fail.
  Nvcc("-std=c++20 -enable-tile -c k.cu" + Codes("sm_90 compute_100"));
  EXPECT_EQ(Verdict("k.o", "9.0", "13.0"), "0 native");
}

TEST_F(NewestToolkit, DoctorReadsConcatenatedEntries) {
  // Names and assembler options make the members' headers differ in size.
  Write("eight.cu", ReadFile("k.cu"));
  Nvcc("-fatbin -concat -lineinfo eight.cu -o k.fatbin" + Codes("sm_80 sm_86 sm_90 sm_100 sm_120"));
  for (const char* gpu : {"8.0", "8.9", "9.0", "12.0"})
    EXPECT_EQ(Verdict("k.fatbin", gpu), "0 native");
  EXPECT_THAT(Ctl({"doctor", "k.fatbin", "--arch", "9.0", "--driver", "580"}).out,
              AllOf(HasSubstr("FAILS"), HasSubstr("or rebuild without -concat")));
  const Json file =
      Ctl({"doctor", "k.fatbin", "--arch", "7.5", "--json"}).json()["devices"][0]["files"][0];
  EXPECT_EQ(file["verdict"], "fails");
  EXPECT_EQ(file["entries"],
            Json::parse(R"({"sm_80":1, "sm_86":1, "sm_90":1, "sm_100":1, "sm_120":1})"));
  EXPECT_EQ(file["findings"][0]["kernels"], Json::array({"k"}));
}

TEST_F(NewestToolkit, TheShimKeepsConcatenatedCubinsAndAssemblesConcatenatedPtx) {
  const Daemon& daemon = Serve();
  Nvcc("-fatbin -concat k.cu" + Codes("sm_80 sm_90a compute_80 compute_86"));
  UnderShim("k.fatbin", "9.0");
  EXPECT_EQ(daemon.Count("compiles"), 0);
  EXPECT_EQ(UnderShim("k.fatbin", "10.0").out, "cubin 100\n0\n");
  EXPECT_EQ(daemon.Count("compiles"), 1);
}

TEST_F(NewestToolkit, AnEntryOfAnUnknownKindIsNeitherCondemnedNorSwapped) {
  const Daemon& daemon = Serve();
  Nvcc("-fatbin k.cu" + Codes("sm_90 compute_80"));
  const std::string sound = ReadFile("k.fatbin");
  ASSERT_EQ(sound[16], 2);              // The first entry is the cubin.
  for (const size_t byte : {17, 19}) {  // Of its kind, and of its version.
    std::string fatbin = sound;
    fatbin[byte] = 64;
    Write("k.fatbin", fatbin);
    for (const char* gpu : {"7.5", "9.0"}) EXPECT_EQ(Verdict("k.fatbin", gpu), "0 unknown");
    EXPECT_EQ(UnderShim("k.fatbin", "9.0").err, "");
  }
  EXPECT_EQ(daemon.Count("compiles"), 0);
  EXPECT_THAT(Ctl({"doctor", "k.fatbin", "--arch", "9.0", "--driver", "630.10"}),
              FailsWith(2, HasSubstr("the driver 630.10 is unknown")));
}

TEST_F(NewestToolkit, TheLauncherCachesTheNewOptionsAndPhases) {
  setenv("ARCHD_OFFLINE", "1", 1);
  const std::string tiles = "-std=c++20 -enable-tile -arch=sm_90 tile.cu ";
  for (const auto& [arguments, output] : std::vector<std::pair<std::string, std::string>>{
           {"k.cu -c -concat -Wconversion -fmax-errors 5 -utf-8 -simt-only -prune "
            "-fdevice-sanitize memcheck" +
                Codes("sm_80 sm_90"),
            "k.o"},
           {"k.cu -optix-ir", "k.optixir"},
           {"k.cu -ltoir -dlto", "k.ltoir"},
           {tiles + "-c", "tile.o"},
           {tiles + "-tilebc", "tile.tilebc"},
           {tiles + "-tilecubin -Xtileiras -O1", "tile.tile.cubin"},
           {tiles + "-tilefatbin", "tile.tile.fatbin"}}) {
    EXPECT_EQ(LaunchWith(nvcc, arguments).how(), "miss") << arguments << Ctl({"explain"}).out;
    const std::string compiled = ReadFile(output);
    std::remove(output.c_str());
    EXPECT_EQ(LaunchWith(nvcc, arguments).how(), "local hit") << arguments;
    EXPECT_TRUE(ReadFile(output) == compiled) << arguments;
  }
  EXPECT_EQ(Verdict("tile.o", "9.0"), "0 native");
}

TEST_F(NewestToolkit, TheLaunchersTableHasEveryOptionOfEachToolkit) {
  for (const std::string& toolkit : {DepsPath("cuda-12.9"), CudaPath(), DepsPath("cuda-13.5")}) {
    const std::string help = Execute({toolkit + "/bin/nvcc", "--help"}).out;
    size_t options = 0;
    for (const std::string_view line : Split(help, "\n")) {
      if (!line.starts_with("--")) continue;
      const auto words = Split(line, " ()");
      for (const std::string_view name : {words.front(), words.back()}) {
        if (name.starts_with('-')) {
          EXPECT_TRUE(launcher::IsKnownOption(name)) << name;
        }
      }
      ++options;
    }
    EXPECT_GT(options, 100) << toolkit;
  }
}

TEST_F(NewestToolkit, OnlyTheOwnerMayPassAnOptionThatTheTableLacks) {
  const Daemon& daemon = Serve({"--listen", "127.0.0.1:0"});
  Write("v.cu", "__device__ int unused(int) { return 1; }\n" + ValueKernel("(char)-1 < 0"));
  const Strings request = {"v.cu", "--", "-Xcompiler", "-fshort-enums", "--verbose"};
  const Built built = Build(request);
  EXPECT_EQ(built.kernels(), "value<1>");
  EXPECT_THAT(built.variant["log"], AllOf(HasSubstr("-fshort-enums"), HasSubstr("#$ ptxas")));
  EXPECT_THAT(Build(request, {daemon.Token("admin", "admin"), "ARCHD_SERVER"}).output,
              FailsWith(2, HasSubstr("unknown compiler option '--verbose'")));
  EXPECT_THAT(Build({"v.cu", "--", "--linefno"}).output, FailsWith(1, HasSubstr("linefno")));
}

using SpeltAsForNvcc = WithDaemon;

TEST_F(SpeltAsForNvcc, TheOptionsOfRealProjectsHaveTheirEffect) {
  Write("a/a.h", "#define A 100\n");
  Write("b/b.h", "#define B 20\n");
  Write("k.cu", "#include <a.h>\n#include <b.h>\n__device__ void f() { int unused; }\n" +
                    ValueKernel("A + B + (__cpp_concepts > 0)"));
  const Built built = Build(
      {"k.cu", "--", "-std=c++20", "--compiler-options=-fPIC,-O3,-fconcepts", "--compiler-options",
       "'-fPIC'", "-t4", "--source-in-ptx", "--pch-verbose=true", "-Ia,b", "-Xcudafe",
       "--diag_suppress=cc_clobber_ignored,--diag_suppress=declared_but_not_referenced"});
  EXPECT_EQ(built.kernels(), "value<121>");
  EXPECT_THAT(built.variant.value("log", ""), Not(HasSubstr("unused")));
  Write("c,d/c.h", "");
  Write("c.cu", "#include <c.h>\n" + ValueKernel("1"));
  EXPECT_EQ(Build({"c.cu", "-I", "c,d"}).kernels(), "value<1>");
}

TEST_F(SpeltAsForNvcc, NvrtcTakesSeveralOptionsForPtxas) {
  Write("k.cu", "__global__ void k(float* x) { x[0] = x[1] * x[2] + x[3]; }\n");
  const auto image = [](const char* level) {
    const Built built = Build({"k.cu", "--compiler", "nvrtc", "-o", "k.fatbin", "--", "-Xptxas",
                               level, "-Xptxas=-dlcm=cg"});
    EXPECT_EQ(built.kernels(), "k");
    return built.variant.value("bytes", 0);
  };
  EXPECT_LT(image("-O3"), image("-O0"));
}

}  // namespace
}  // namespace archd::impl::test
