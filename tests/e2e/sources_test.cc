// Sources as people write them, and errors that name their cause.
#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

#include "common/base/digest.h"
#include "common/model/limits.h"
#include "tests/support/fixture.h"

namespace archd::impl::test {
namespace {

using Sources = WithDaemon;

TEST_F(Sources, HostCodeAndStandardHeadersGoToNvcc) {
  Write("k.cu",
        "#include <cstdint>\n#include <cstdio>\n#include <vector>\n"
        "template <class F> __global__ void each(F f) { f(threadIdx.x); }\n"
        "template <class T> __global__ void fill(T* p) { *p = 1; }\n"
        "int main() { std::vector<int> v; fill<<<1, 1>>>(v.data()); each<<<1, 1>>>([] "
        "__device__(int i) { printf(\"%d\", i); }); }\n");
  const Built built =
      Build({"k.cu", "--kernel", "fill<std::uint8_t>", "--", "--expt-extended-lambda", "-O3",
             "-Xcompiler", "-fPIC", "-arch=sm_52"});
  EXPECT_EQ(built.compiler(), "nvcc");
  EXPECT_THAT(built.kernels(),
              AllOf(HasSubstr("each<"), HasSubstr("fill<int>"), HasSubstr("fill<std::uint8_t>")));
}

TEST_F(Sources, ToolkitHeadersNeedNoOption) {
  Write("k.cu",
        "#include <cuda_fp16.h>\n#include <cooperative_groups.h>\n#include "
        "<cub/warp/warp_reduce.cuh>\n__global__ void k(__half*) {}\n");
  for (const char* toolkit : {"13", "12.9"}) {
    const Built built = Build({"k.cu", "--toolkit", toolkit});
    EXPECT_EQ(built.kernels(), "k");
    EXPECT_EQ(built.compiler(), "nvrtc");
  }
}

TEST_F(Sources, TheExamplesBuild) {
  const std::string folder = SourcePath("client/examples/kernels");
  EXPECT_EQ(Build({folder + "/gemm.cu", "-I", DepsPath("cutlass/include")}).kernels(), "multiply");
  EXPECT_EQ(
      Build({folder + "/scale.cu", "--kernel", "scale<float, 4>", "--compiler", "nvcc"}).kernels(),
      "scale<float, 4>");
}

TEST_F(Sources, AClientsOwnCcclWins) {
  std::string own = DepsPath("cuda-12.9/targets/x86_64-linux/include");
  if (!IsFolder(own)) own = DepsPath("cuda-12.9/cuda_cccl/include");
  MakeFolders(Path("cccl"));
  for (const char* part : {"cub", "cuda", "thrust", "nv"})
    std::filesystem::create_symlink(JoinPath(own, part), Format("cccl/{}", part));
  Write("k.cu", "#include <cub/version.cuh>\n#include <cuda/std/type_traits>\n" +
                    ValueKernel("CUB_MAJOR_VERSION"));
  for (const char* compiler : {"nvrtc", "nvcc"}) {
    EXPECT_EQ(Build({"k.cu", "--compiler", compiler, "--", "-isystem", "cccl"}).kernels(),
              "value<2>");
  }
}

TEST_F(Sources, OddNamesAndMacrosStayText) {
  const std::string name = "d\xc3\xa9j\xc3\xa0 vu/$(touch x) `k`,'1\".cu";
  Write(name,
        "#include \"\xc3\xbc b.h\"\n// caf\xe9\ntemplate <class, class> struct P;\nusing T = "
        "TYPE;\n" +
            ValueKernel("sizeof(TEXT) * 100 + N + PRE"));
  Write("d\xc3\xa9j\xc3\xa0 vu/\xc3\xbc b.h", "#define N 1\n");
  Write("p $(r)e.h", "#define PRE 10\n");
  for (const char* compiler : {"nvrtc", "nvcc"}) {
    EXPECT_EQ(Build({name, "--compiler", compiler, "-D", "TEXT=\"$(id) `id`, \\\\'\"",
                     "-DTYPE=P<int, float>", "--", "-include", "p $(r)e.h"})
                  .kernels(),
              "value<1511>");
  }
}

TEST_F(Sources, WhatNvrtcWouldSilentlyIgnoreGoesToNvcc) {
  Write(
      "k.cu",
      "#define N 1\n#pragma push_macro(\"N\")\n#undef N\n#define N 2\n#pragma pop_macro(\"N\")\n" +
          ValueKernel("N"));
  EXPECT_EQ(Build({"k.cu"}).kernels(), "value<1>");
  EXPECT_EQ(Build({"k.cu", "--", "-w"}).kernels(), "value<1>");
}

TEST_F(Sources, AMissingHeadersErrorSaysWhichSideLacksIt) {
  Write("k.cu", "#include \"mine.h\"\n");
  EXPECT_THAT(Build({"k.cu", "-Iinc"}).output,
              FailsWith(1, HasSubstr("this client lacks mine.h: it is not in ., inc")));
  Write("k.cu", "#include <cublasMissing.h>\n");
  EXPECT_THAT(Build({"k.cu"}).output,
              FailsWith(1, HasSubstr("the daemon's toolkit lacks cublasMissing.h")));
  Write("k.cu", "#include <only_here.h>\n");
  Write("cuda/include/only_here.h", "");
  EXPECT_THAT(Build({"k.cu"}, {"CUDA_HOME=" + Path("cuda")}).output,
              FailsWith(1, HasSubstr("the daemon lacks only_here.h, which this host has")));
  Write("k.cu", "#include <vector>\n");
  EXPECT_THAT(Build({"k.cu", "--compiler", "nvrtc"}).output,
              FailsWith(1, HasSubstr("NVRTC has no standard headers")));
}

TEST_F(Sources, BadInputIsRefusedWithItsCause) {
  Write("wide.cu", std::string("\xff\xfe/\0/\0", 6));
  Write("binary.cu", std::string("int\0", 4));
  Write("huge.cu", "");
  std::filesystem::resize_file("huge.cu", limits::kFileBytes + 1);
  Write("ok.cu", ValueKernel("1"));
  EXPECT_THAT(Build({"none.cu"}).output, FailsWith(2, HasSubstr("none.cu: No such file")));
  EXPECT_THAT(Build({"."}).output, FailsWith(2, HasSubstr("Is a directory")));
  EXPECT_THAT(Build({"wide.cu"}).output, FailsWith(2, HasSubstr("UTF-16")));
  EXPECT_THAT(Build({"binary.cu"}).output, FailsWith(2, HasSubstr("NUL")));
  EXPECT_THAT(Build({"huge.cu"}).output, FailsWith(3, HasSubstr("limit on file size is 128 MiB")));
  EXPECT_THAT(Build({"ok.cu", "--arch", "sm_9x"}).output,
              FailsWith(2, HasSubstr("not an architecture")));
  EXPECT_THAT(Build({"ok.cu", "-o", "ok.cu"}).output,
              FailsWith(2, HasSubstr("is the source itself")));
  EXPECT_THAT(Build({"ok.cu", "--", "-ccbin", "sh"}).output, FailsWith(2, HasSubstr("is refused")));
  for (const char* compiler : {"nvrtc", "nvcc"}) {
    EXPECT_THAT(Build({"ok.cu", "--compiler", compiler, "--kernel", "nosuch<1>"}).output,
                FailsWith(1, HasSubstr("nosuch")));
  }
}

TEST_F(Sources, SeveralFilesAndArchitecturesMakeFatbinsThatCuobjdumpReads) {
  Write("a.cu", ValueKernel("1"));
  Write("b.cu", ValueKernel("2"));
  Write("broken.cu", "nonsense");
  const Output output = Ctl({"build", "a.cu", "broken.cu", "b.cu", "--arch",
                             "sm_61,sm_90a,compute_90", "-o", "out", "--json"});
  EXPECT_EQ(output.status, 1);
  EXPECT_THAT(ListFolder("out"), ElementsAre("a.fatbin", "b.fatbin"));
  EXPECT_EQ(output.json()[2]["output"], "out/b.fatbin");
  const Output listed = Execute({DepsPath("cuda-parts/nvidia/cu13/bin/cuobjdump"), "--list-elf",
                                 "--list-ptx", "out/b.fatbin"});
  EXPECT_THAT(listed.out,
              AllOf(HasSubstr("sm_61.cubin"), HasSubstr("sm_90a.cubin"), HasSubstr("sm_90.ptx")));
}

TEST_F(Sources, LargeHeadersImagesAndLogs) {
  std::string text;
  for (int i = 0; i < 25; ++i) {
    std::string header = "// ";
    while (header.size() < 1 << 20)
      header += Hex(Digest::Of(Format("{} {}", i, header.size())).bytes());
    Write(Format("h{}.h", i), header);
    text += Format("#include \"h{}.h\"\n", i);
  }
  for (int i = 0; i < 2600; ++i) text += Format("#warning {} {}\n", i, std::string(1000, 'w'));
  Write("k.cu", text + "__device__ int table[50 << 18] = {1};\n" + ValueKernel("1"));
  for (const char* origin : {"compiled", "server"}) {
    const Built built = Build({"k.cu"});
    EXPECT_EQ(built.origin(), origin);
    EXPECT_GT(built.variant["bytes"], 50 << 20);
    EXPECT_GT(built.output.err.size(), 5'000'000);
    NewNode();
  }
}

TEST_F(Sources, ExplainNamesWhatChanged) {
  Write("k.cu", "#include <n.h>\n" + ValueKernel("N"));
  Write("inc/n.h", "#define N 1\n");
  Build({"k.cu", "-Iinc", "-DA=1"});
  EXPECT_THAT(Ctl({"explain"}).out, HasSubstr("first request"));
  EXPECT_THAT(Ctl({"explain", "k.cu"}).out, HasSubstr("is in the local cache now"));
  Write("inc/n.h", "#define N 2\n");
  EXPECT_THAT(Ctl({"explain", "k.cu"}).out,
              HasSubstr("would miss the local cache now:\n  - " + Path("inc/n.h") + " changed\n/"));
  Build({"k.cu", "-Iinc", "-DA=2", "--toolkit", "12"});
  EXPECT_THAT(Ctl({"explain", "k.cu", "--key"}).out,
              AllOf(HasSubstr("n.h changed"), HasSubstr("option changed from -DA=1 to -DA=2"),
                    HasSubstr("toolkit changed from CUDA 13"), HasSubstr("1/n.h = ")));
}

TEST_F(Sources, ProgressShowsOnATerminalOnly) {
  Write("k.cu", "#define PROGRESS\n" + SlowKernel("1"));
  const Fd terminal(posix_openpt(O_RDWR | O_NOCTTY));
  ASSERT_EQ(unlockpt(terminal.get()), 0);
  const Fd screen(open(ptsname(terminal.get()), O_RDWR | O_NOCTTY));
  Process silent(BuildCommand({"k.cu"}));
  EXPECT_EQ(Wait(Spawn({.arguments = BuildCommand({"k.cu"}), .descriptors = {{2, screen.get()}}})),
            0);
  std::string shown(200, '\0');
  WriteAll(screen.get(), "end");
  ASSERT_GT(read(terminal.get(), shown.data(), shown.size()), 0);
  EXPECT_THAT(shown, HasSubstr("compiling: 0 of 1 done"));
  EXPECT_EQ(silent.Wait().err, "");
}

}  // namespace
}  // namespace archd::impl::test
