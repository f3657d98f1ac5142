// archctl run and archctl warm BINARY, with nvcc's own fatbins and the fake driver.
#include <set>

#include "tests/support/launching.h"

namespace archd::impl::test {
namespace {

class Shim : public WithDaemon {
 protected:
  Shim() {
    const char* name = ::testing::UnitTest::GetInstance()->current_test_info()->name();
    Write("k.cu", Format("extern \"C\" __global__ void k(float* x) {{ *x = *x * x[1] + 1; "
                         "}}\n__device__ int {};\n",
                         name));
  }

  static void Nvcc(std::string_view arguments, const std::string& toolkit = CudaPath()) {
    Strings command = {toolkit + "/bin/nvcc", "-w", "-ccbin", kSystemGxx};
    for (const std::string_view word : Split(arguments, " ")) command.emplace_back(word);
    const Output output = Execute(command);
    ASSERT_EQ(output.status, 0) << output;
  }

  // It prints what the driver took, and the error code.
  static Output Run(const Strings& arguments, Strings environment = {},
                    const Strings& wrapper = {}) {
    Strings command = {"run", "--"};
    Append(command, wrapper);
    command.push_back(Program("libexec/archd-runtime"));
    Append(command, arguments);
    environment.insert(environment.begin(),
                       {"FAKE_REPORT=1", "ASAN_OPTIONS=verify_asan_link_order=0:detect_leaks=0",
                        "LD_LIBRARY_PATH=" + Program("fake-driver")});
    return Ctl(command, environment);
  }
  static std::string Took(const std::string& file, const Strings& environment = {}) {
    const Output output =
        Run({file.ends_with(".so") ? "runtime" : "cuLibraryLoadData", file, "k"}, environment);
    return ReplaceAll(Trim(output.out + output.err), "\n", " ");
  }

  static constexpr const char* kLibrary = "-shared -cudart=none -Xcompiler=-fPIC -o k.so k.cu ";
};

TEST_F(Shim, ANativeImageIsUntouchedAndTheDaemonIsNotAsked) {
  Nvcc(Format("{}-arch=sm_86", kLibrary));
  const uint64_t requests = Counted("requests");
  EXPECT_EQ(Took("./k.so", FakeGpus("8.9")), "cubin 86 0");
  EXPECT_EQ(Counted("requests"), requests + 1);
}

TEST_F(Shim, PtxIsAssembledOnceForAllHostsAndEveryWayOfLoading) {
  Nvcc("-fatbin k.cu -arch=sm_80");
  Nvcc("-ptx k.cu -arch=sm_80");
  for (const char* how : {"cuLibraryLoadData", "cuLibraryLoadFromFile", "cuModuleLoad",
                          "cuModuleLoadData", "cuModuleLoadDataEx", "cuModuleLoadFatBinary"}) {
    NewNode();
    for (const char* file : {"k.fatbin", "k.ptx"})
      EXPECT_EQ(Run({how, file, "k"}).out, "cubin 90\n0\n") << how << " " << file;
  }
  EXPECT_EQ(Counted("compiles"), 2);
  EXPECT_EQ(Took("k.fatbin", {"ARCHD_SERVER=" + daemon.address(), "ARCHD_OFFLINE=1"}),
            "cubin 90 0");
}

TEST_F(Shim, TheRuntimesOfBothVersionsInThreadsOfAChildProcess) {
  for (const std::string& toolkit : {CudaPath(), DepsPath("cuda-12.9")}) {
    Nvcc(Format("{}-arch=sm_80", kLibrary), toolkit);
    const Output output =
        Run({"runtime", "./k.so", "k", "4"}, {}, {"sh", "-c", "\"$@\"; exit 7", "sh"});
    EXPECT_EQ(output.out, "cubin 90\ncubin 90\ncubin 90\ncubin 90\n0\n0\n0\n0\n");
    EXPECT_EQ(output.status, 7);
  }
  EXPECT_EQ(Counted("compiles"), 2);
}

TEST_F(Shim, TheCubinIsWhatPtxasMakesWithTheBinarysOptions) {
  Write("k.cu", ReplaceAll(ReadFile(KernelPath("unrolled_conv")), "conv3x3", "k"));
  const auto instructions = [](const char* file) {
    const std::string tools = DepsPath("cuda-parts/nvidia/cu13/bin");
    const std::string text = Execute({tools + "/cuobjdump", "-sass", file}, {"PATH=" + tools}).out;
    return text.substr(text.find("/*0000*/"), text.rfind("*/") - text.find("/*0000*/"));
  };
  std::set<std::string> different;
  for (const char* options : {"", "-fmad=false -Xptxas=-O1,-dlcm=cg", "-G"}) {
    Nvcc(Format("-fatbin k.cu -arch=compute_80 {}", options));
    Nvcc(Format("-cubin k.cu -arch=compute_80 -code=sm_90 {}", options));
    ASSERT_EQ(Took("k.fatbin", {"FAKE_KEEP=taken.cubin"}), "cubin 90 0") << options;
    EXPECT_TRUE(instructions("taken.cubin") == instructions("k.cubin")) << options;
    different.insert(instructions("k.cubin"));
  }
  EXPECT_EQ(different.size(), 3);
}

TEST_F(Shim, SeparableCompilationIsLinkedAndCanBeWarmed) {
  Write("k.cu", "__device__ int f();\nextern \"C\" __global__ void k(int* x) { *x = f(); }\n");
  Write("f.cu", "__device__ int f() { return 8; }\n");
  Nvcc("-dc k.cu f.cu -arch=sm_80 -Xcompiler=-fPIC");
  Nvcc("-dlink k.o f.o -arch=sm_80 -Xcompiler=-fPIC -o link.o");
  Nvcc("-shared -cudart=none k.o f.o link.o -o k.so");
  EXPECT_THAT(Ctl({"warm", "k.so", "--arch", "9.0"}).out, HasSubstr("1 assembled"));
  NewNode();
  EXPECT_EQ(Took("./k.so"), "cubin 90 0");
  EXPECT_EQ(Counted("compiles"), 3);
}

TEST_F(Shim, EachDeviceLinkOfAFileIsWarmedWithItsOwnUnits) {
  for (const char* part : {"a", "b"}) {
    Write(Format("{}k.cu", part),
          Format(
              "__device__ int {0}f();\nextern \"C\" __global__ void {0}(int* x) {{ *x = {0}f(); }}",
              part));
    Write(Format("{}f.cu", part), Format("__device__ int {}f() {{ return 9; }}", part));
    Nvcc(Format("-dc {0}k.cu {0}f.cu -arch=sm_80 -Xcompiler=-fPIC", part));
    Nvcc(Format("-dlink {0}k.o {0}f.o -arch=sm_80 -Xcompiler=-fPIC -o {0}link.o", part));
  }
  Nvcc("-shared -cudart=none -nodlink af.o bf.o ak.o bk.o alink.o blink.o -o k.so");
  EXPECT_THAT(Ctl({"warm", "k.so", "--arch", "9.0"}).out, HasSubstr("2 assembled"));
  EXPECT_EQ(Counted("compiles"), 6);
  NewNode();
  for (const char* kernel : {"a", "b"})
    EXPECT_THAT(Run({"runtime", "./k.so", kernel}).out, ::testing::EndsWith("cubin 90\n0\n"));
  EXPECT_EQ(Counted("compiles"), 6);
}

TEST_F(Shim, PtxThatIsTooNewIsAssembledWhereTheDriverCanLoadTheCubin) {
  Nvcc("-fatbin k.cu -arch=compute_80", DepsPath("cuda-12.9"));
  EXPECT_EQ(Took("k.fatbin", FakeGpus("9.0", "12.4")), "cubin 90 0");
  Nvcc("-fatbin k.cu -arch=compute_80");
  EXPECT_THAT(Took("k.fatbin", FakeGpus("9.0", "12.4")),
              AllOf(::testing::StartsWith("222 archd:"),
                    HasSubstr("update the driver to CUDA 13.0"), HasSubstr("could not assemble")));
  Write("new.ptx", ".version 9.7\n.target sm_80\n.address_size 64\n.visible .entry k() { ret; }\n");
  EXPECT_THAT(Took("new.ptx"), HasSubstr("deploy/install-toolkit 13.7"));
}

TEST_F(Shim, PtxForAGpuThatTheToolkitHasDroppedIsAssembled) {
  Nvcc("-fatbin k.cu -arch=sm_52", DepsPath("cuda-12.9"));
  EXPECT_EQ(Took("k.fatbin", FakeGpus("12.1")), "cubin 121 0");
}

TEST_F(Shim, WithNothingUsableItExplainsAndTheErrorIsTheDrivers) {
  Nvcc(Format("{}-gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_100,code=compute_100",
              kLibrary));
  const Output output = Run({"runtime", "./k.so", "k", "2"});
  EXPECT_EQ(output.out, "209\n209\n");
  EXPECT_THAT(output.err,
              AllOf(HasSubstr("k.so"), HasSubstr("it holds sm_80, compute_100; Fake GPU is 9.0"),
                    HasSubstr("-DCMAKE_CUDA_ARCHITECTURES=90")));
  EXPECT_EQ(output.err.rfind("archd:"), 0);
  Nvcc("-cubin k.cu -arch=sm_80");
  EXPECT_THAT(Took("k.cubin"), HasSubstr("it holds sm_80 only"));
  EXPECT_THAT(Ctl({"warm", "k.so", "--arch", "9.0"}), FailsWith(1, HasSubstr("doctor")));
}

TEST_F(Shim, InDoubtOrWithNoDaemonTheDriverCompiles) {
  Nvcc("-fatbin k.cu -arch=compute_80");
  EXPECT_EQ(Took("k.fatbin", {"ARCHD_SERVER=unix:none"}), "ptx 80 0");
  EXPECT_EQ(Took("k.fatbin", {"CUDA_FORCE_PTX_JIT=1"}), "ptx 80 0");
  EXPECT_THAT(Took("k.fatbin", {"CUDA_DISABLE_PTX_JIT=1"}), HasSubstr("223 archd:"));
  EXPECT_EQ(Run({"tuned", "k.fatbin", "k"}).out, "ptx 80\n0\n");
  Write("wrong.ptx", ".version 8.0\n.target sm_80\n.visible .entry k() { nonsense; }\n");
  EXPECT_EQ(Took("wrong.ptx"), "ptx 80 0");
  Write("text", "not an image");
  EXPECT_EQ(Took("text"), "200");
  Nvcc("-fatbin k.cu -arch=compute_80 -Xptxas=--output-file=other");
  EXPECT_EQ(Took("k.fatbin"), "ptx 80 0");
  EXPECT_EQ(Counted("compiles"), 0);
}

TEST_F(Shim, EachKindOfDeviceKeepsOrGetsItsCubin) {
  Nvcc("-fatbin k.cu -arch=sm_80");
  EXPECT_EQ(Took("k.fatbin", FakeGpus("8.0,9.0,12.0")), "cubin 80 0");
  EXPECT_EQ(Took("k.fatbin", FakeGpus("12.0,8.0")), "cubin 120 0");
  EXPECT_EQ(Counted("compiles"), 2);
}

TEST_F(Shim, WarmingSparesTheFleetEveryCompile) {
  Nvcc(Format("{}-arch=sm_80", kLibrary));
  EXPECT_EQ(
      Ctl({"warm", "k.so", "--arch", "sm_80,sm_90,12.0"}).out,
      "3 images: 2 assembled, 0 already there, 1 native, 0 with nothing that fits, 0 failed\n");
  NewNode();
  EXPECT_EQ(Took("./k.so"), "cubin 90 0");
  EXPECT_EQ(Took("./k.so", FakeGpus("12.0")), "cubin 120 0");
  EXPECT_EQ(Counted("compiles"), 2);
  EXPECT_THAT(Ctl({"warm", "none", "--arch", "9.0"}), FailsWith(2, HasSubstr("none")));
  EXPECT_THAT(Ctl({"run", "--", "./none"}), FailsWith(2, HasSubstr("cannot run ./none")));
}

TEST_F(Shim, ANewNodeFetchesAWarmFileAtOnceAndHasNothingElseAssembled) {
  Strings sources;
  for (int i = 0; i < 6; ++i)
    sources.push_back(
        Write(Format("u{}.cu", i), Format("extern \"C\" __global__ void ahead{}() {{}}", i)));
  Nvcc(Format("{}-arch=compute_80 --threads=2 {}", ReplaceAll(kLibrary, "k.cu", ""),
              Join(sources, " ")));
  ASSERT_EQ(Run({"runtime", "./k.so", "ahead4"}).out, "cubin 90\n0\n");
  NewNode();
  const uint64_t requests = Counted("requests");
  EXPECT_EQ(Run({"runtime", "./k.so", "ahead4"}).out, "cubin 90\n0\n");
  EXPECT_EQ(Counted("requests"), requests + 4);  // Two by themselves, the rest, and this count.
  EXPECT_EQ(Counted("compiles"), 5);
}

TEST_F(Shim, DlsymFindsWhatItWouldFindAnyway) {
  Write("ask.c",
        "#include <dlfcn.h>\nvoid* ask(void* handle, const char* name) { return dlsym(handle, "
        "name); }\n");
  ASSERT_EQ(Execute({"gcc", "-shared", "-fPIC", "-O0", "ask.c", "-o", "ask.so",
                     "-Wl,--no-as-needed", "-lc"})
                .status,
            0);
  const Strings arguments = {"dlsym", "./ask.so", "ask"};
  const Output plain = Run(arguments, {}, {"env", "-u", "LD_PRELOAD"});
  EXPECT_EQ(Split(plain.out, "\n").size(), 25) << plain;
  EXPECT_EQ(Run(arguments).out, plain.out);
}

}  // namespace
}  // namespace archd::impl::test
