// archd-nvcc never serves a result that a compile would not give.
#include <filesystem>

#include "common/trace/events.h"
#include "tests/support/launching.h"

namespace archd::impl::test {
namespace {

namespace fs = std::filesystem;

class LauncherStaleness : public WithDaemon {
 protected:
  // How the call went, and the values that it compiled.
  static std::string Get(std::string_view arguments = "", const Strings& environment = {}) {
    const Launched launched = Launch(Format("-ptx k.cu {}", arguments), environment);
    EXPECT_EQ(launched.output.status, 0) << launched.output;
    return Format("{}: {}", launched.how(), ValuesIn("k.ptx"));
  }
  static std::string Why() { return Ctl({"explain", "k.cu"}).out; }

  // These run the real nvcc, with no script that could choose a host compiler for it.
  static Launched LaunchWith(const std::string& toolkit, std::string_view arguments) {
    return test::LaunchWith(toolkit + "/bin/nvcc", arguments,
                            {Format("NVCC_CCBIN={}", kSystemGxx)});
  }
};

TEST_F(LauncherStaleness, AHitStartsNoProgram) {
  Write("k.cu", ValueKernel("1"));
  const Strings command = {
      Program("bin/archd-nvcc"), RealNvcc(), "-ptx", "k.cu", "-ccbin", kSystemGxx};
  ASSERT_EQ(CountLaunches("", command).how(), "miss");
  fs::remove("k.ptx");
  ASSERT_EQ(Execute(command, {"LD_PRELOAD=" + Program("lib/archd/libarchd-trace.so"),
                              "ASAN_OPTIONS=verify_asan_link_order=0",
                              Format("{}={}", kTraceVariable, Path("trace"))})
                .status,
            0);
  const std::string trace = ReadFile("trace");
  EXPECT_EQ(std::ranges::count(ReadTrace(trace), Traced::kProgram, &TraceEvent::what), 1);
  EXPECT_EQ(ValuesIn("k.ptx"), "1");
}

TEST_F(LauncherStaleness, EveryPassCounts) {
  Write("k.cu",
        "#ifndef __CUDA_ARCH__\n#include \"host.h\"\n#elif __CUDA_ARCH__ == 800\n"
        "#include \"old.h\"\n#endif\n" +
            ValueKernel("1"));
  Write("host.h", "int host_value = 1;\n");
  Write("old.h", "__device__ int old_value = 1;\n");
  const char* call =
      "-c k.cu -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90";
  ASSERT_EQ(Launch(call).how(), "miss");
  Write("host.h", "int host_value = 2;\n");
  EXPECT_EQ(Launch(call).how(), "miss");
  EXPECT_THAT(Why(), HasSubstr("- host.h changed"));
  Write("old.h", "__device__ int old_value = 2;\n");
  EXPECT_EQ(Launch(call).how(), "miss");
  EXPECT_THAT(Why(), AllOf(HasSubstr("- old.h changed"), Not(HasSubstr("host.h"))));
  EXPECT_EQ(Launch(call).how(), "local hit");
}

TEST_F(LauncherStaleness, NativeGpu) {
  Write("k.cu", ValueKernel("1"));
  for (const auto& [gpu, how] : {std::pair("8.6", "miss"), {"9.0", "miss"}, {"8.6", "local hit"}}) {
    EXPECT_EQ(Launch("-ptx k.cu -arch=native", FakeGpus(gpu)).how(), how) << Why();
    EXPECT_THAT(ReadFile("k.ptx"), HasSubstr(".target sm_" + ReplaceAll(gpu, ".", "")));
  }
}

TEST_F(LauncherStaleness, NativeCpu) {
  // One compiler, whose idea of "native" differs as it would on another host.
  Write("cc.c", R"(#include <stdlib.h>
#include <string.h>
#include <unistd.h>
int main(int count, char** words) {
  for (int i = 0; i < count; ++i) if (!strcmp(words[i], "-march=native")) words[i] = getenv("CPU");
  return execvp(words[0] = "/usr/bin/gcc", words);
})");
  ASSERT_EQ(Execute({"gcc", "cc.c", "-o", "my-gcc"}).status, 0);
  Write("h.cpp", "#ifdef __AVX2__\nint has_avx2;\n#endif\n");
  const std::string call = "-c h.cpp -Xcompiler -march=native -ccbin " + Path("my-gcc");
  for (const auto& [cpu, how] :
       {std::pair("core2", "miss"), {"haswell", "miss"}, {"core2", "local hit"}}) {
    EXPECT_EQ(Launch(call, {Format("CPU=-march={}", cpu)}).how(), how) << Ctl({"explain"}).out;
    EXPECT_EQ(ReadFile("h.o").contains("has_avx2"), cpu == std::string("haswell"));
  }
}

TEST_F(LauncherStaleness, VariablesAndOptionsFiles) {
  Write("k.cu",
        "#if __has_include(<n.h>)\n#include <n.h>\n#endif\n#ifndef N\n#define N 0\n#endif\n" +
            ValueKernel("N"));
  Write("inc/n.h", "#define N 3\n");
  EXPECT_EQ(Get(), "miss: 0");
  EXPECT_EQ(Get("", {"NVCC_APPEND_FLAGS=-DN=1"}), "miss: 1");
  EXPECT_THAT(Why(), HasSubstr("-D N=1 is new"));
  EXPECT_EQ(Get("", {"NVCC_PREPEND_FLAGS=-DN=2"}), "miss: 2");
  EXPECT_EQ(Get("", {"CPATH=inc"}), "miss: 3");
  Launch("-ptx k.cu -ccbin /usr/bin/g++");
  EXPECT_EQ(test::LaunchWith(RealNvcc(), "-ptx k.cu", {"NVCC_CCBIN=/usr/bin/gcc"}).how(), "miss");
  EXPECT_THAT(Why(), HasSubstr("host compiler changed"));
  EXPECT_EQ(Get("", {"INCLUDES=-DN=6"}), "miss: 6");
  Write("flags", "-DN=4");
  EXPECT_EQ(Get("-optf flags"), "miss: 4");
  Write("flags", "-DN=5");
  EXPECT_EQ(Get("-optf flags"), "miss: 5");
  EXPECT_EQ(Get("--define-macro N=5"), "local hit: 5");
  // The file's quotes are taken off, and the command line's are not.
  Write("flags", R"(-DN=\"1\")");
  Write("k.cu", ValueKernel("sizeof(N)"));
  EXPECT_EQ(Get("-optf flags"), "miss: 4");
  EXPECT_EQ(Get("-DN=\"1\""), "miss: 2");
}

TEST_F(LauncherStaleness, TimeMacrosAreNotStored) {
  for (const char* text : {"__TIME__", "__DATE__", "__TIMESTAMP__", "PASTE(__TI, ME__)"}) {
    Write("h.cpp", Format("#define PASTE(a, b) a##b\nconst char* when = {};\n", text));
    EXPECT_EQ(Launch("-c h.cpp").how(), "time macro");
    EXPECT_EQ(Launch("-c h.cpp").how(), "time macro");
  }
  Write("h.cpp", "const char* when = __DATE__;  // Fixed.\n");
  for (const auto& [epoch, year] : {std::pair(100000, "1970"), {1000000000, "2001"}}) {
    EXPECT_EQ(Launch("-c h.cpp", {Format("SOURCE_DATE_EPOCH={}", epoch)}).how(), "miss");
    EXPECT_TRUE(ReadFile("h.o").contains(year));
  }
}

TEST_F(LauncherStaleness, OnlyContentCounts) {
  Write("k.cu", "#include \"n.h\"\n" + ValueKernel("N"));
  Write("n.h", "#define N 1\n");
  const auto written = fs::last_write_time("n.h");
  EXPECT_EQ(Get(), "miss: 1");
  Write("n.h", "#define N 2\n");
  fs::last_write_time("n.h", written - std::chrono::hours(1));
  EXPECT_EQ(Get(), "miss: 2");
  fs::last_write_time("n.h", written + std::chrono::hours(1));
  EXPECT_EQ(Get(), "local hit: 2");
  Write("n.h", "#define N 1\n");
  EXPECT_EQ(Get(), "local hit: 1");
}

TEST_F(LauncherStaleness, ANewFileTakesEffect) {
  Write("k.cu", "#include <sub/cfg.h>\n#if __has_include(\"more.h\")\n#define N 3\n#endif\n" +
                    ValueKernel("N"));
  Write("b/sub/cfg.h", "#define N 1\n");
  const std::string folders = Format("-w -I{} -Ib", Path("a"));
  EXPECT_EQ(Get(folders), "miss: 1");
  Write("a/sub/cfg.h", "#define N 2\n");
  EXPECT_EQ(Get(folders), "miss: 2");
  EXPECT_THAT(Why(), HasSubstr(Path("a") + " is new"));
  Write("more.h", "");
  EXPECT_EQ(Get(folders), "miss: 3");
  EXPECT_THAT(Why(), HasSubstr("more.h is new"));
  fs::remove("more.h");
  fs::remove("a/sub/cfg.h");
  EXPECT_EQ(Get(folders), "miss: 1");
  Write("a/sub/cfg.h", "#define N 4\n");
  EXPECT_EQ(Get(folders), "miss: 4");
}

TEST_F(LauncherStaleness, ASystemFolderIsFollowedThroughItsLink) {
  Write("h.cpp", "#include <n.h>\nint NAME;\n");
  Write("1/n.h", "#define NAME first\n");
  Write("2/n.h", "#define NAME second\n");
  for (const auto& [version, name] : {std::pair("1", "first"), {"2", "second"}}) {
    fs::remove("current-version");
    fs::create_symlink(version, "current-version");
    EXPECT_EQ(Launch("-c h.cpp -MD -isystem " + Path("current-version")).how(), "miss");
    EXPECT_TRUE(ReadFile("h.o").contains(name));
  }
}

TEST_F(LauncherStaleness, WhatTheAssemblerReadsCounts) {
  Write("h.cpp", "asm(\".incbin \\\"data\\\"\");\n");
  for (const char* data : {"first data", "other data"}) {
    Write("data", data);
    EXPECT_EQ(Launch("-c h.cpp").how(), "miss");
    EXPECT_TRUE(ReadFile("h.o").contains(data));
  }
}

TEST_F(LauncherStaleness, AnEditDuringTheCompileIsNotStored) {
  const std::string toolkit = LinkedToolkit(Path("toolkit"));
  fs::remove("toolkit/bin/ptxas");
  Write("toolkit/bin/ptxas",
        Format("#!/bin/sh\n[ -e edit ] && env -i cp edit n.h\nexec {} \"$@\"\n",
               CudaPath("bin/ptxas")));
  Write("k.cu", "#include \"n.h\"\n" + ValueKernel("N"));
  Write("n.h", "#define N 1\n");
  Write("edit", "#define N 2\n");
  EXPECT_EQ(LaunchWith(toolkit, "-cubin k.cu").how(), "input changed during the compile");
  fs::remove("edit");
  EXPECT_EQ(LaunchWith(toolkit, "-cubin k.cu").how(), "miss");
  EXPECT_EQ(ValuesIn("k.cubin"), "2");
  Write("n.h", "#define N 1\n");
  EXPECT_EQ(LaunchWith(toolkit, "-cubin k.cu").how(), "miss");
  EXPECT_EQ(ValuesIn("k.cubin"), "1");
}

TEST_F(LauncherStaleness, TheToolkitCountsByContent) {
  Write("k.cu", ValueKernel("1"));
  const std::string first = LinkedToolkit(Path("first"));
  const std::string second = LinkedToolkit(Path("second"));
  ASSERT_EQ(LaunchWith(first, "-cubin k.cu").how(), "miss");
  EXPECT_EQ(LaunchWith(second, "-cubin k.cu").how(), "local hit") << Why();
  fs::remove("first/bin/ptxas");
  fs::copy_file(CudaPath("bin/ptxas"), "first/bin/ptxas");
  EXPECT_EQ(LaunchWith(first, "-cubin k.cu").how(), "local hit");
  fs::resize_file("first/bin/ptxas", fs::file_size("first/bin/ptxas") + 1);
  const Launched patched = LaunchWith(first, "-cubin k.cu");
  EXPECT_EQ(patched.how(), "miss");
  EXPECT_EQ(patched.counts["stage_hits"], 1);  // cicc's.
  EXPECT_THAT(Why(), HasSubstr("ptxas changed"));
}

TEST_F(LauncherStaleness, AnUnknownPlanRunsNvccWhole) {
  const std::string toolkit = LinkedToolkit(Path("toolkit"));
  fs::remove("toolkit/bin/nvcc.profile");
  Write("toolkit/bin/nvcc.profile",
        ReadFile(CudaPath("bin/nvcc.profile")) + "\nPATH += " + Path("elsewhere") + ":\n");
  Write("elsewhere/ptxas", Format("#!/bin/sh\nexec {} \"$@\"\n", CudaPath("bin/ptxas")));
  Write("k.cu", ValueKernel("1"));
  EXPECT_EQ(LaunchWith(toolkit, "-cubin k.cu").how(), "unknown plan");
  EXPECT_EQ(ValuesIn("k.cubin"), "1");
}

TEST_F(LauncherStaleness, AKilledStageIsLeftToNvcc) {
  const std::string toolkit = LinkedToolkit(Path("toolkit"));
  fs::remove("toolkit/bin/ptxas");
  Write("toolkit/bin/ptxas", Format("#!/bin/sh\nmkdir once 2>&- && kill -9 $$\nexec {} \"$@\"\n",
                                    CudaPath("bin/ptxas")));
  Write("k.cu", ValueKernel("1"));
  const Launched launched = LaunchWith(toolkit, "-cubin k.cu");
  EXPECT_EQ(launched.how(), "stage was cut short");
  EXPECT_EQ(launched.output.status, 0);
  EXPECT_EQ(ValuesIn("k.cubin"), "1");
}

TEST_F(LauncherStaleness, DamageInTheLocalCacheCostsTimeOnly) {
  Write("k.cu", ValueKernel("1"));
  ASSERT_EQ(Get(), "miss: 1");
  for (const auto& entry : fs::recursive_directory_iterator(GetEnv("ARCHD_CACHE_DIR"))) {
    if (!entry.is_regular_file()) continue;
    std::string bytes = ReadFile(entry.path());
    for (size_t at = 20; at < bytes.size(); at += 16) bytes[at] ^= 1;
    WriteFile(entry.path(), bytes);
  }
  EXPECT_EQ(Get(), "shared hit: 1");
  EXPECT_EQ(Get(), "local hit: 1");
}

}  // namespace
}  // namespace archd::impl::test
