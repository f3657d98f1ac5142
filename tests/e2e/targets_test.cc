// The right toolkit and image for each device and driver.
#include "common/image/fatbin.h"
#include "tests/support/fixture.h"

namespace archd::impl::test {
namespace {

class Targets : public WithDaemon {
 protected:
  Targets() { Write("k.cu", ValueKernel("1")); }

  // "ARCH by TOOLKIT" of each variant, or the error.
  static std::string Plan(Strings arguments, const Strings& environment = {}) {
    arguments.insert(arguments.begin(), {"build", "k.cu", "--json"});
    const Output output = Ctl(arguments, environment);
    if (output.status != 0) return Format("{} {}", output.status, output.err);
    Strings plans;
    const Json files = output.json();
    for (const Json& variant : files[0]["variants"]) {
      const std::string toolkit = variant["toolkit"];
      plans.push_back(Format("{} by {}{}", variant["arch"].get<std::string>(),
                             toolkit.starts_with("13") ? "13" : toolkit,
                             variant["fallback"] == true ? " as fallback" : ""));
    }
    return Join(plans, ", ");
  }
};

TEST_F(Targets, EachVisibleDeviceGetsItsOwn) {
  const auto visible = [](const char* list) {
    Strings environment = FakeGpus("12.0,8.6");
    environment.push_back(Format("CUDA_VISIBLE_DEVICES={}", list));
    return environment;
  };
  EXPECT_EQ(Plan({}, visible("0,1")), "sm_120a by 13, sm_86 by 13");
  EXPECT_EQ(Plan({}, visible("1,0")), "sm_86 by 13, sm_120a by 13");
  EXPECT_EQ(Plan({}, visible("GPU-1")), "sm_86 by 13");
  EXPECT_EQ(Ctl({"device", "--json"}, visible("1,0")).json()[1]["capability"], "12.0");
}

TEST_F(Targets, WhatTheSourceNeeds) {
  EXPECT_EQ(Plan({"--needs", "sm_90a", "-o", "k.fatbin"}, FakeGpus("9.0")), "sm_90a by 13");
  EXPECT_EQ(OnlyEntry(ReadFile("k.fatbin")).target.ToString(), "sm_90a");
  EXPECT_THAT(
      Plan({"--needs", "sm_90a"}, FakeGpus("12.0")),
      AllOf(::testing::StartsWith("1 "),
            HasSubstr("needs sm_90a, and cannot be built for a device of capability 12.0")));
  EXPECT_THAT(Plan({"--needs", "sm_90a", "--arch", "sm_90"}), HasSubstr("needs sm_90a"));
  EXPECT_EQ(Plan({"--needs", "sm_80", "--arch", "8.6,12.0"}), "sm_86 by 13, sm_120a by 13");
  EXPECT_THAT(Plan({"--needs", "sm_80", "--arch", "7.5"}), HasSubstr("needs sm_80 or newer"));
  EXPECT_EQ(Plan({"--needs", "sm_90a,sm_100f", "--arch", "10.3"}), "sm_103a by 13");
}

TEST_F(Targets, TheDriverAndTheDeviceChooseTheToolkit) {
  EXPECT_EQ(Plan({}, FakeGpus("8.6", "12.4")), "sm_86 by 12.9");
  EXPECT_EQ(Plan({}, FakeGpus("6.1", "13.0")), "sm_61 by 12.9");
  EXPECT_EQ(Build({"k.cu", "--arch", "6.1"}).output.err, "");
  EXPECT_EQ(Plan({"--arch", "sm_50,8.7,sm_100f,compute_75"}),
            "sm_50 by 12.9, sm_87 by 13, sm_100f by 13, compute_75 by 13");
  EXPECT_EQ(Plan({"--arch", "sm_80"}, {"ARCHD_TOOLKIT=12"}), "sm_80 by 12.9");
  EXPECT_THAT(
      Plan({"--arch", "sm_80", "--toolkit", "13", "--driver", "12.4"}),
      HasSubstr("the driver supports CUDA 12.4, and cannot load sm_80 from the daemon's CUDA 13."));
  EXPECT_THAT(Plan({"--arch", "6.1", "--toolkit", "13"}),
              AllOf(HasSubstr("needs a 12.x toolkit"), HasSubstr("deploy/install-toolkit 12.9")));
  EXPECT_THAT(Plan({"--arch", "compute_80", "--driver", "12.4"}),
              HasSubstr("Update the driver to CUDA 12.9 (R575)"));
  EXPECT_THAT(Plan({"--arch", "sm_80", "--toolkit", "12.1"}), HasSubstr("pins CUDA 12.1"));
  EXPECT_THAT(Plan({"--arch", "sm_35"}), HasSubstr("needs CUDA 11.8 or older"));
}

TEST_F(Targets, AnOlderDriverOfTheSameMajorHits) {
  EXPECT_EQ(Plan({}, FakeGpus("8.6", "12.8")), "sm_86 by 12.9");
  NewNode();
  EXPECT_EQ(Plan({"-o", "k.fatbin"}, FakeGpus("8.6", "12.2")), "sm_86 by 12.9");
  EXPECT_EQ(Counted("compiles"), 1);
  EXPECT_EQ(OnlyEntry(ReadFile("k.fatbin")).codec, FatbinEntry::Codec::kNone);
  // One local cache, and a driver that is then downgraded.
  NewNode();
  EXPECT_EQ(Plan({}, FakeGpus("8.6", "13.9")), "sm_86 by 13");
  EXPECT_EQ(Plan({}, FakeGpus("8.6", "12.2")), "sm_86 by 12.9");
}

TEST_F(Targets, ADeviceNewerThanEveryToolkit) {
  EXPECT_EQ(Plan({}, FakeGpus("12.7", "14.0")), "sm_121f by 13 as fallback");
  EXPECT_EQ(Plan({}, FakeGpus("15.0", "14.0")), "compute_121 by 13 as fallback");
}

TEST_F(Targets, NoGpuAndNoTarget) {
  for (const char* gpus : {"", "stub"})
    EXPECT_THAT(Plan({}, FakeGpus(gpus)),
                ::testing::StartsWith("2 archctl: No GPU found; name a target"));
}

TEST_F(Targets, APinnedVirtualArchitecture) {
  Write("k.cu", ValueKernel("__CUDA_ARCH__"));
  for (const char* compiler : {"nvrtc", "nvcc"}) {
    const Built built =
        Build({"k.cu", "--arch", "9.0", "--virtual-arch", "compute_80", "--compiler", compiler});
    EXPECT_EQ(built.kernels(), "value<800>");
    EXPECT_EQ(built.arch(), "sm_90");
  }
  EXPECT_THAT(Plan({"--arch", "sm_75", "--virtual-arch", "compute_80"}),
              HasSubstr("compiled as compute_80 cannot be built for sm_75"));
}

TEST_F(Targets, KernelFactsAgreeWithPtxas) {
  Write("k.cu",
        "struct Big { double d[3]; };\n"
        "extern \"C\" __global__ void __launch_bounds__(512, 4) k(char c, Big big, float* x) {\n"
        "  __shared__ float s[100]; float r[96];\n"
        "#pragma unroll\n  for (int i = 0; i < 96; ++i) r[i] = x[i * c];\n"
        "  s[threadIdx.x] = big.d[1]; __syncthreads();\n"
        "#pragma unroll\n  for (int i = 0; i < 96; ++i) x[i * c] = r[i] * r[95 - i] + s[i];\n}\n");
  for (const char* arch : {"sm_61", "sm_86", "sm_90a", "sm_120"}) {
    const Built built = Build({"k.cu", "--arch", arch, "--", "-Xptxas", "-v"});
    const Json kernel = built.variant["kernels"][0];
    const auto fact = [&](const char* name) { return kernel[name].get<int>(); };
    EXPECT_EQ(kernel["parameter_sizes"], Json({1, 24, 8})) << arch;
    EXPECT_EQ(fact("shared_bytes"), 400) << arch;
    EXPECT_EQ(fact("largest_block"), 512) << arch;
    EXPECT_GT(fact("spill_bytes"), 0) << arch;
    EXPECT_THAT(built.output.err,
                AllOf(HasSubstr(Format("Used {} registers", fact("registers"))),
                      HasSubstr(Format(" {} bytes stack frame, {} bytes spill stores",
                                       fact("local_bytes"), fact("spill_bytes")))));
    for (const char* option : {"--compiler=nvrtc", "--compiler=nvcc"}) {
      const Built quiet = Build({"k.cu", "--arch", arch, option});
      EXPECT_GT(quiet.variant["kernels"][0]["spill_bytes"], 0) << arch << option;
      EXPECT_THAT(quiet.output.err, Not(HasSubstr("spill"))) << arch << option;
    }
  }
  const Built strict = Build({"k.cu", "--", "-Xptxas=-Werror"});
  EXPECT_EQ(strict.variant["kernels"][0]["spill_bytes"],
            Build({"k.cu"}).variant["kernels"][0]["spill_bytes"]);
  EXPECT_THAT(Build({"k.cu", "--", "-Xptxas=-warn-spills"}).output.err, HasSubstr("are spilled"));
  const Built ptx = Build({"k.cu", "--arch", "compute_80"});
  EXPECT_EQ(ptx.variant["kernels"][0]["parameter_sizes"], Json({1, 24, 8}));
  EXPECT_EQ(ptx.variant["kernels"][0]["largest_block"], 512);
  EXPECT_THAT(Build({"k.cu", "--arch", "sm_61", "--block", "32x32", "--shared", "48K"}).output,
              FailsWith(1, AllOf(HasSubstr("512 over the kernel's __launch_bounds__ of 512"),
                                 HasSubstr("400 over sm_61's limit of 49152"))));
  EXPECT_EQ(Build({"k.cu", "--arch", "sm_86", "--block", "512", "--shared", "48K"}).output.status,
            0);
}

TEST_F(Targets, LargeParametersNeedANewerDriver) {
  Write("k.cu", "struct Big { char c[20000]; };\n__global__ void k(int, Big) {}\n");
  EXPECT_EQ(Build({"k.cu", "--toolkit", "12"}).variant["kernels"][0]["parameter_sizes"],
            Json({4, 20000}));
  EXPECT_THAT(Plan({"--arch", "sm_90", "--driver", "12.0"}),
              HasSubstr("needs a driver for CUDA 12.1"));
}

TEST_F(Targets, SourcesLinkAndEachIsCachedByItself) {
  Write(
      "k.cu",
      "extern __device__ int f(int);\ntemplate <int N> __global__ void k(int* p) { *p = f(N); }\n");
  for (const Strings& flavour : std::vector<Strings>{{"--toolkit", "13"},
                                                     {"--toolkit", "12.9"},
                                                     {"--", "-dlto"},
                                                     {"--compiler", "nvcc", "--", "-dlto"}}) {
    Strings arguments = {"--link", "k.cu", "f.cu", "--kernel", "k<1 + 2>"};
    Append(arguments, flavour);
    Write("f.cu", "__device__ int f(int x) { return x + 1; }\n");
    const Built built = Build(arguments);
    EXPECT_EQ(built.kernels(), "k<1 + 2>") << Join(flavour, " ");
    EXPECT_EQ(built.compiler(), "nvjitlink");
    EXPECT_EQ(Build(arguments, {"ARCHD_OFFLINE=1"}).origin(), "local");
    const uint64_t before = Counted("compiles");
    Write("f.cu", "__device__ int f(int x) { return x + 2; }\n");
    EXPECT_EQ(Build(arguments).origin(), "compiled");
    EXPECT_EQ(Counted("compiles") - before, 2);  // The unit and the link.
    Write("f.cu", "__device__ int g(int x) { return x; }\n");
    EXPECT_THAT(Build(arguments).output, FailsWith(1, HasSubstr("f(int)"))) << Join(flavour, " ");
  }
  EXPECT_THAT(Build({"k.cu", "--kernel", "k<1>"}).output,
              FailsWith(1, HasSubstr("Unresolved extern function")));
  Write("k.cu", "__global__ void child() {}\n__global__ void parent() { child<<<1, 1>>>(); }\n");
  for (const char* option : {"-rdc=true", "-dlto"})
    EXPECT_EQ(Build({"k.cu", "--kernel", "parent", "--", option}).kernels(), "child parent");
}

using OwnDaemon = InWorld;

TEST_F(OwnDaemon, WarmBuildsRecentSourcesForANewGpu) {
  Daemon& daemon = StartDaemon();
  Write("a.cu", "#include \"n.h\"\n" + ValueKernel("N"));
  Write("n.h", "#define N __CUDA_ARCH__\n");
  Write("hopper.cu", ValueKernel("2"));
  Build({"a.cu"});
  Build({"hopper.cu", "--arch", "9.0", "--needs", "sm_90a"});
  daemon.Stop();
  daemon.Start();
  const Output warmed = Ctl({"warm", "--arch", "sm_100"});
  EXPECT_EQ(warmed.out, "2 variants: 1 compiled, 0 already there, 1 failed\n");
  EXPECT_THAT(warmed.err, HasSubstr("hopper.cu for 10.0: the source needs sm_90a"));
  const Built built = ReadBuild(Ctl({"build", "a.cu", "--json"}, FakeGpus("10.0")));
  EXPECT_EQ(built.origin(), "server");
  EXPECT_EQ(built.kernels(), "value<1000>");
}

TEST_F(OwnDaemon, AHostCompilerThatDoesNotSuitIsReportedWithTheRemedy) {
  const std::string compiler =
      Write("gcc/bin/g++", "#!/bin/sh\nexec /usr/bin/g++ \"$@\" -U__GNUC__ -D__GNUC__=99\n");
  const Daemon& daemon = StartDaemon({"--host-compiler", CudaPath() + "=" + compiler});
  const auto reported = AllOf(HasSubstr("unsupported GNU version"), HasSubstr("--host-compiler"));
  EXPECT_THAT(daemon.Stats()["toolkits"][0]["problem"], reported);
  EXPECT_THAT(daemon.log(), reported);
  Write("k.cu", ValueKernel("1"));
  EXPECT_EQ(Build({"k.cu"}).compiler(), "nvrtc");
  EXPECT_THAT(Build({"k.cu", "--compiler", "nvcc"}).output, FailsWith(1, reported));
  Write("k.cu", "#include <vector>\n");
  EXPECT_THAT(Build({"k.cu"}).output, FailsWith(1, HasSubstr("nvcc was not tried")));
}

TEST_F(OwnDaemon, AStrayToolkitOnPathIsNotUsed) {
  const Strings stray = {"PATH=" + ScriptedToolkit("conda", "") + "/bin:" + GetEnv("PATH")};
  Write("conda/bin/nvcc", "#!/bin/sh\necho release 12.1,\n");
  const Json toolkits = Ctl({"stats", "--json"}, stray).json()["toolkits"];
  EXPECT_EQ(toolkits.size(), 1);
  EXPECT_EQ(toolkits[0]["found_by"], "CUDA_HOME");
  const Output doctor = Ctl({"doctor"}, stray);
  EXPECT_EQ(doctor.status, 1);
  EXPECT_THAT(doctor.out, AllOf(HasSubstr("CUDA 12.1 at " + Path("conda/bin/nvcc")),
                                HasSubstr("builds that follow PATH take it")));
}

}  // namespace
}  // namespace archd::impl::test
