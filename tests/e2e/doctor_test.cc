// archctl doctor on real binaries, built here.
#include <filesystem>

#include "tests/support/launching.h"

namespace archd::impl::test {
namespace {

namespace fs = std::filesystem;

class Doctor : public WithDaemon {
 protected:
  static void Tool(const Strings& command) {
    const Output output = Execute(command);
    ASSERT_EQ(output.status, 0) << output;
  }
  static void Nvcc(Strings arguments) {
    arguments.insert(arguments.begin(), {CudaPath("bin/nvcc"), "-L" + CudaPath("lib")});
    Tool(arguments);
  }

  // C that puts a fatbin where nvcc does.
  static std::string Embedding(const std::string& fatbin) {
    return Format(R"(asm(".section .nv_fatbin,\"a\"\n.balign 8\n.incbin \"{}\"\n.text");)", fatbin);
  }

  // A stripped program that launches `kernel`, with cubins for one architecture.
  void MakeProgram(const std::string& name, const std::string& source, const std::string& kernel,
                   const std::string& sm) {
    Write("app.cu", Format("{}\nint main() {{ {}<<<1, 1>>>(); }}\n", source, kernel));
    Tool({DepsPath("cuda-12.9/bin/nvcc"), "-ccbin", kSystemGxx, "app.cu", "-o", name, "-gencode",
          Format("arch=compute_{0},code=sm_{0}", sm)});
    Tool({"strip", name});
  }

  std::string Fatbin(const std::string& architectures, const std::string& kernel = "k") {
    std::string name = Format("{}-{}.fatbin", kernel, architectures);
    Write("k.cu", Format("__global__ void {}() {{}}\n", kernel));
    EXPECT_EQ(Build({"k.cu", "--arch", architectures, "-o", name}).output.status, 0);
    return name;
  }

  static Output Examine(Strings arguments, const Strings& environment = {}) {
    arguments.insert(arguments.begin(), "doctor");
    return Ctl(arguments, environment);
  }
  static std::string Verdict(Strings arguments, const Strings& environment = {}) {
    arguments.emplace_back("--json");
    const Output output = Examine(arguments, environment);
    return Format("{} {}", output.status, output.json()["verdict"].get<std::string>());
  }
};

TEST_F(Doctor, TheCutlassReport) {
  MakeProgram("profiler",
              "namespace cutlass { struct Gemm; template <class Op> __global__ void Kernel() {} }",
              "cutlass::Kernel<cutlass::Gemm>", "80");
  const Output output = Examine({"profiler", "--gpu", "GTX 1080 Ti", "--gpu", "Quadro P400"});
  EXPECT_EQ(output.status, 1);
  EXPECT_THAT(
      output.out,
      AllOf(HasSubstr("holds sm_80 only; GeForce GTX 1080 Ti is 6.1"),
            HasSubstr("Quadro P400 (6.1): FAILS"), HasSubstr("cutlass::Kernel<cutlass::Gemm>"),
            HasSubstr("rebuild with -DCUTLASS_NVCC_ARCHS=61 and CUDA 12.9 or older"),
            HasSubstr("needs a 12.x toolkit")));
  EXPECT_EQ(Verdict({"profiler", "--gpu", "A100"}), "0 native");
  EXPECT_EQ(Verdict({"profiler"}, FakeGpus("8.6,6.1")), "1 fails");
}

TEST_F(Doctor, TheKokkosReport) {
  MakeProgram("app", "namespace Kokkos::Impl { __global__ void query_cuda_kernel_arch() {} }",
              "Kokkos::Impl::query_cuda_kernel_arch", "70");
  EXPECT_THAT(Examine({"app", "--gpu", "Quadro M1000M"}).out,
              AllOf(HasSubstr("holds sm_70 only"),
                    HasSubstr("-DKokkos_ARCH_MAXWELL50=ON and CUDA 12.9 or older")));
  EXPECT_THAT(Ctl({"device", "Quadro RTX 4000"}).out,
              AllOf(HasSubstr("(7.5)"), HasSubstr("-DKokkos_ARCH_TURING75=ON"),
                    HasSubstr("-DCMAKE_CUDA_ARCHITECTURES=75")));
  EXPECT_EQ(Ctl({"device", "A100", "--json"}).json()[0]["settings"]["Kokkos"],
            "-DKokkos_ARCH_AMPERE80=ON");
  EXPECT_THAT(Ctl({"device", "RTX 4000"}), FailsWith(2, HasSubstr("could be")));
}

TEST_F(Doctor, TheModernGpuReport) {
  MakeProgram("alenka", "namespace mgpu { __global__ void launch_box_cta_k() {} }",
              "mgpu::launch_box_cta_k", "50");
  EXPECT_THAT(Examine({"alenka", "--gpu", "GTX 1080"}).out,
              AllOf(HasSubstr("invalid device function"),
                    HasSubstr("rebuild with -gencode arch=compute_61,code=sm_61"),
                    Not(HasSubstr("CMAKE"))));
}

TEST_F(Doctor, TheTinyCudaNnReport) {
  MakeProgram("mlp",
              "namespace cutlass { template <int> __global__ void Kernel() {} template __global__ "
              "void Kernel<1>(); }\nnamespace tcnn { __global__ void mlp() {} }",
              "tcnn::mlp", "75");
  EXPECT_THAT(Examine({"mlp", "--gpu", "RTX 3090", "--gpu", "GTX 1060"}).out,
              HasSubstr("TCNN_CUDA_ARCHITECTURES=\"86;61\""));
}

TEST_F(Doctor, WhatRunsWhere) {
  for (const auto& [image, device, verdict] :
       std::vector<std::tuple<const char*, const char*, const char*>>{
           {"sm_120", "12.1", "0 native"},
           {"sm_80", "8.6", "0 native"},
           {"sm_120a", "12.1", "1 fails"},
           {"sm_86", "8.0", "1 fails"},
           {"sm_100f", "10.3", "0 native"},
           {"sm_100f", "12.0", "1 fails"},
           {"sm_80", "8.7", "1 not guaranteed"},
           {"sm_80,compute_80", "9.0", "0 jit"},
           {"compute_90a", "10.0", "1 fails"}}) {
    EXPECT_EQ(Verdict({Fatbin(image), "--arch", device}), verdict) << image << " on " << device;
  }
  EXPECT_EQ(Build({"k.cu", "--arch", "8.7"}).arch(), "sm_87");
  EXPECT_THAT(Examine({Fatbin("sm_80"), "--arch", "8.0", "--driver", "550.54.14"}).out,
              HasSubstr("built by CUDA 13, so it needs a driver for CUDA 13.0 (R580), and this one "
                        "supports 12.4"));
}

TEST_F(Doctor, EachFatbinIsJudgedByItself) {
  Write("good.cu", "__global__ void good() {}\n");
  Write("bad.cu", "__global__ void only_ptx() {}\n");
  Nvcc({"-c", "-Xcompiler=-fPIC", "bad.cu", "-arch=compute_80"});
  Build({"good.cu", "--arch", "sm_90", "--toolkit", "12.9", "-o", "good.fatbin"});
  Write("good.c", Embedding("good.fatbin"));
  MakeFolders("lib");
  Nvcc({"-shared", "good.c", "bad.o", "-o", "lib/libkernels.so"});
  Write("main.c", "int main() {}\n");
  Tool({"gcc", "main.c", "-o", "app", "-Llib", "-Wl,--no-as-needed,-rpath,$ORIGIN/lib",
        "-lkernels"});
  const Output output = Examine({"app", "--arch", "9.0", "--driver", "12.8"});
  EXPECT_EQ(output.status, 1);
  EXPECT_THAT(output.out, AllOf(HasSubstr("libkernels.so"), HasSubstr("1 of 2 fatbins fails"),
                                HasSubstr("only_ptx"), HasSubstr("error 222"),
                                HasSubstr("update the driver"), Not(HasSubstr("good"))));
  EXPECT_EQ(Verdict({"app", "--arch", "9.0", "--driver", "13.9"}), "0 jit");
  fs::remove("lib/libkernels.so");
  EXPECT_THAT(Examine({"app", "--arch", "9.0"}).out,
              HasSubstr("Not found, and so not checked: libkernels.so"));
}

TEST_F(Doctor, AHopperKernelBuiltWithoutItsFeatures) {
  const std::string source = SourcePath("tests/gpu/wgmma.cu");
  const std::string cutlass = DepsPath("cutlass/include");
  EXPECT_THAT(Build({source, "-I", cutlass, "-o", "plain.fatbin"}).output.err,
              HasSubstr("such as sm_90a"));
  EXPECT_THAT(Examine({"plain.fatbin", "--gpu", "H100"}).out,
              AllOf(HasSubstr("FAILS"), HasSubstr("needs sm_90a"), HasSubstr("90a")));
  // nvcc's -arch=sm_90a adds plain PTX, which is the trap.
  Nvcc({"-fatbin", "-arch=sm_90a", "-I", cutlass, source, "-o", "both.fatbin"});
  EXPECT_EQ(Verdict({"both.fatbin", "--arch", "9.0"}), "0 native");
  EXPECT_THAT(Examine({"both.fatbin", "--arch", "12.0"}).out,
              HasSubstr("run it on a device of capability 9.0"));
  EXPECT_EQ(Build({source, "-I", cutlass, "--arch", "9.0"}).output.err, "");
}

TEST_F(Doctor, ReadsEveryKindOfFile) {
  Write("k.cu", "extern \"C\" __global__ void kernel() {}\n");
  MakeFolders("all");
  for (const char* kind : {"cubin", "ptx"})
    Nvcc({Format("-{}", kind), "k.cu", "-arch=sm_90a", "-o", Format("all/k.{}", kind)});
  Nvcc({"-dc", "k.cu", "-gencode=arch=compute_90a,code=sm_90a", "-Xfatbin=-compress-all",
        "--compress-mode=speed", "-o", "all/an_object_with_a_long_name.o"});
  Tool({"ar", "rc", "all/libk.a", "all/an_object_with_a_long_name.o"});
  Tool({"ar", "rcT", "thin.a", "all/an_object_with_a_long_name.o"});
  Write("all/notes.txt", "Nothing to see.");
  Write("crlf.ptx", "\xef\xbb\xbf" + ReplaceAll(ReadFile("all/k.ptx"), "\n", "\r\n"));
  Tool({"python3", "-m", "zipfile", "-c", "k-1.0-py3-none-any.whl", "all"});
  // TVM embeds its code as data.
  Write(
      "tvm.c",
      R"(asm(".section .rodata\n.globl __tvm_ffi_library_bin\n__tvm_ffi_library_bin: .ascii \"cuda\"\n.incbin \"all/k.cubin\"\n.text");)");
  Tool({"gcc", "-shared", "tvm.c", "-o", "tvm.so"});
  for (const char* file :
       {"all/k.cubin", "all/k.ptx", "crlf.ptx", "all/an_object_with_a_long_name.o", "all/libk.a",
        "thin.a", "all", "k-1.0-py3-none-any.whl", "tvm.so"}) {
    EXPECT_THAT(Verdict({file, "--arch", "9.0"}), ::testing::AnyOf("0 native", "0 jit")) << file;
    const Output output = Examine({file, "--arch", "10.0"});
    EXPECT_EQ(output.status, 1) << file;
    EXPECT_THAT(output.out, HasSubstr("      kernel\n")) << file;
  }
  EXPECT_EQ(Examine({"k-1.0-py3-none-any.whl", "--arch", "10.0", "--json"})
                .json()["devices"][0]["files"]
                .size(),
            4);
  EXPECT_THAT(Examine({"all/libk.a", "--arch", "10.0"}).out,
              HasSubstr("libk.a(an_object_with_a_long_name.o)"));
  EXPECT_THAT(Examine({"tvm.so", "--arch", "8.6"}).out,
              HasSubstr(R"(Target({"kind": "cuda", "arch": "sm_86"}))"));
  EXPECT_EQ(Verdict({"/bin/ls", "--arch", "9.0"}), "0 no kernels");

  for (const char* file : {"all/k.cubin", "all/an_object_with_a_long_name.o", "all/libk.a",
                           "k-1.0-py3-none-any.whl", "tvm.so"}) {
    const std::string whole = ReadFile(file);
    Write("cut", whole.substr(0, whole.size() / 2));
    EXPECT_THAT(Examine({"cut", "--arch", "9.0"}), FailsWith(2, HasSubstr("cut: truncated")))
        << file;
  }
  EXPECT_THAT(Examine({"all/notes.txt", "--arch", "9.0"}),
              FailsWith(2, HasSubstr("of another format")));
  EXPECT_THAT(Examine({"./absent", "--arch", "9.0"}), FailsWith(2, HasSubstr("No such file")));
  EXPECT_THAT(Examine({Write("script", "#!/bin/sh\ntouch ran\n"), "--arch", "9.0"}),
              FailsWith(2, HasSubstr("it is a script")));
  EXPECT_FALSE(fs::exists("ran"));
}

TEST_F(Doctor, APyTorchExtensionGetsPyTorchsWords) {
  Write("c10.c", "");
  Tool({"gcc", "-shared", "c10.c", "-o", "libc10.so"});
  Write("ext.c", Embedding(Fatbin("sm_80")));
  Tool({"gcc", "-shared", "ext.c", "-o", "ext.so", "-L.", "-Wl,--no-as-needed", "-lc10"});
  EXPECT_THAT(Examine({"ext.so", "--gpu", "RTX 5090"}).out,
              HasSubstr("TORCH_CUDA_ARCH_LIST=12.0 and CUDA 12.8 or newer"));
}

TEST_F(Doctor, AgreesWithCuobjdumpOnTheToolkitsLibraries) {
  size_t compared = 0;
  const std::string folder = CudaPath(IsFolder(CudaPath("lib64")) ? "lib64" : "lib");
  for (const std::string& name : ListFolder(folder)) {
    const std::string path = JoinPath(folder, name);
    if (fs::is_symlink(path) || FileStamp::Of(path).value_or(FileStamp{.size = UINT64_MAX}).size >
                                    Scale("TEST_LIBRARY_BYTES", 60 << 20))
      continue;
    const Json report = Examine({path, "--arch", "9.0", "--json"}).json();
    if (report["devices"].empty() || report["devices"][0]["files"][0]["file"] != path) continue;
    std::map<std::string, size_t> listed;
    const Output output = Execute(
        {DepsPath("cuda-parts/nvidia/cu13/bin/cuobjdump"), "--list-elf", "--list-ptx", path});
    for (const std::string_view line : Split(output.out, "\n")) {
      if (line.starts_with("member")) continue;
      const auto parts = Split(line, ".");
      ++listed[ReplaceAll(parts[parts.size() - 2], "sm_",
                          parts.back() == "ptx" ? "compute_" : "sm_")];
    }
    // It lists a family's cubin under the plain name.
    std::map<std::string, size_t> ours;
    for (const auto& entry : report["devices"][0]["files"][0]["entries"].items())
      ours[ReplaceAll(entry.key(), "f", "")] += entry.value().get<size_t>();
    EXPECT_EQ(ours, listed) << name;
    ++compared;
  }
  EXPECT_GT(compared, 0);
}

TEST_F(Doctor, AgreesWithTheFakeDriver) {
  const std::string matrix = SourcePath("tests/gpu/doctor-matrix");
  Tool({matrix, "build-small", "images", CudaPath()});
  for (const char* driver : {"12.2", "13.0"}) {
    const Output output =
        Execute({matrix, "check", "images", Program("")}, FakeGpus("9.0", driver));
    EXPECT_EQ(output.status, 0) << output;
  }
}

TEST_F(Doctor, ChecksTheMachine) {
  const Strings path = {"PATH=" + CudaPath("bin") + ":/usr/bin"};
  const auto machine = [&](Strings environment) {
    Append(environment, path);
    return Examine({}, environment);
  };
  const Output sound = machine(FakeGpus("9.0", "13.9"));
  EXPECT_EQ(sound.status, 0) << sound;
  EXPECT_THAT(sound.out,
              AllOf(HasSubstr("Fake GPU (9.0)"), HasSubstr("g++"), HasSubstr("CUDA 12.9 in"),
                    HasSubstr(daemon.address() + " answers")));
  EXPECT_THAT(machine(FakeGpus("6.1", "12.4")).out,
              AllOf(HasSubstr("cannot build for Fake GPU (6.1)"),
                    HasSubstr("loads nothing that it builds")));
  const Output away = machine({"ARCHD_SERVER=unix:" + Path("nobody")});
  EXPECT_EQ(away.status, 1);
  EXPECT_THAT(away.out, HasSubstr("PROBLEM: cannot reach"));
}

}  // namespace
}  // namespace archd::impl::test
