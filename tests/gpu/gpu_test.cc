// Real kernels on a real Hopper GPU, with their numbers checked.
#include <cuda.h>

#include <archd/archd.hpp>
#include <numeric>

#include "client/driver/driver.h"
#include "tests/support/fixture.h"

// The driver's function `name`, under whichever versioned name cuda.h gives it.
#define ARCHD_SPELL(name) #name
#define ARCHD_CALL(name, ...) \
  ASSERT_EQ(DriverLibrary().Get<decltype(name)>(ARCHD_SPELL(name))(__VA_ARGS__), CUDA_SUCCESS)

namespace archd::impl::test {
namespace {

class Gpu : public WithDaemon {
 protected:
  static constexpr size_t kBytes = 1 << 20;

  void SetUp() override {
    Device::Current().EnsureContext();
    ARCHD_CALL(cuMemAlloc, &memory, kBytes);
    ARCHD_CALL(cuMemsetD8, memory, 0, kBytes);
  }
  void TearDown() override { ARCHD_CALL(cuMemFree, memory); }

  static archd::Module Features(const char* compiler = "auto") {
    return archd::Client().Load(
        {.file = SourcePath("tests/gpu/features.cu"), .compiler = compiler});
  }
  void Put(const std::vector<int>& values, CUdeviceptr address = 0) const {
    ARCHD_CALL(cuMemcpyHtoD, address != 0 ? address : memory, values.data(),
               values.size() * sizeof(int));
  }
  template <class T = int>
  std::vector<T> Take(size_t count, CUdeviceptr address = 0) const {
    std::vector<T> values(count);
    [&] {
      ARCHD_CALL(cuCtxSynchronize);
      ARCHD_CALL(cuMemcpyDtoH, values.data(), address != 0 ? address : memory, count * sizeof(T));
    }();
    return values;
  }
  static std::vector<int> Iota(size_t count) {
    std::vector<int> values(count);
    std::iota(values.begin(), values.end(), 0);
    return values;
  }

  CUdeviceptr memory = 0;
};

TEST_F(Gpu, StructsByValueWithEitherCompiler) {
  struct Affine {
    char tag;
    double factor;
    std::array<int, 3> offsets;
  };
  for (const char* compiler : {"nvrtc", "nvcc"}) {
    Put({0, 0, 0});
    Features(compiler).Kernel("by_value").Launch({.block = 3}, Affine{1, 10, {0, 0, 100}}, memory);
    EXPECT_THAT(Take(3), ElementsAre(101, 111, 121));
  }
}

TEST_F(Gpu, DeviceConstantAndManagedVariables) {
  const archd::Module module = Features();
  EXPECT_EQ(module.Variable("tables::squares").bytes, 16);
  Put({0, 1, 4, 9}, module.Variable("squares").address);
  module.Kernel("use_variables").Launch({});
  EXPECT_THAT(Take(1, module.Variable("counter").address), ElementsAre(9));
  EXPECT_THAT(Take(1, module.Variable("managed").address), ElementsAre(42));
}

TEST_F(Gpu, DynamicSharedMemoryAbove48KiB) {
  const archd::Kernel kernel = Features().Kernel("reverse_in_shared");
  for (const int count : {1000, 227 * 256, 20'000}) {
    std::vector<int> values = Iota(count);
    Put(values);
    kernel.Launch({.block = 256, .shared_bytes = count * sizeof(int)}, memory, count);
    std::reverse(values.begin(), values.end());
    EXPECT_EQ(Take(count), values);
  }
  EXPECT_EQ(kernel.ActiveBlocks({.block = 256, .shared_bytes = 100 << 10}), 2);
}

// With one GPU, a second context is as near as a test can get to a second device.
TEST_F(Gpu, LargeSharedMemoryOnAStreamOfAnotherContext) {
  const archd::Kernel kernel = Features().Kernel("increment");
  CUcontext own = nullptr;
  CUcontext other = nullptr;
  CUstream stream = nullptr;
  ARCHD_CALL(cuCtxGetCurrent, &own);
  ARCHD_CALL(cuStreamCreate, &stream, CU_STREAM_DEFAULT);
  const auto create =
      DriverLibrary().Get<CUresult(CUcontext*, unsigned, CUdevice)>("cuCtxCreate_v2");
  ASSERT_EQ(create(&other, 0, 0), CUDA_SUCCESS);  // It becomes current.
  EXPECT_EQ(ErrorOf([&] { kernel.Launch({.shared_bytes = 64 << 10, .stream = stream}, memory); }),
            "no error");
  CUcontext after = nullptr;
  ARCHD_CALL(cuCtxGetCurrent, &after);
  EXPECT_EQ(after, other);
  ARCHD_CALL(cuCtxDestroy, other);
  ARCHD_CALL(cuCtxSetCurrent, own);
  EXPECT_THAT(Take(1), ElementsAre(1));
  ARCHD_CALL(cuStreamDestroy, stream);
}

TEST_F(Gpu, Clusters) {
  const archd::Kernel kernel = Features().Kernel("pass_around");
  kernel.Launch({.grid = 8, .cluster = 4}, memory);
  EXPECT_THAT(Take(8), ElementsAre(1, 2, 3, 0, 5, 6, 7, 4));
  kernel.Launch({.grid = 16, .cluster = 16}, memory);
  EXPECT_EQ(Take(16)[14], 15);
  EXPECT_GT(kernel.ActiveClusters({.grid = 8, .cluster = 4}), 0);
}

TEST_F(Gpu, ACooperativeGridThatFillsTheDevice) {
  const archd::Kernel kernel = Features().Kernel("count_blocks");
  archd::LaunchConfig config = kernel.BestLaunch();
  config.cooperative = true;
  kernel.Launch(config, memory);
  EXPECT_THAT(Take(config.grid.x + 1), ::testing::Each(config.grid.x));
}

TEST_F(Gpu, DependentLaunchesInACapturedGraph) {
  const archd::Module module = Features();
  CUstream stream = nullptr;
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  ARCHD_CALL(cuStreamCreate, &stream, CU_STREAM_DEFAULT);
  ARCHD_CALL(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  // Even the first use of a kernel, and its opting in, may happen during the capture.
  for (int i = 0; i < 5; ++i)
    module.Kernel("increment")
        .Launch({.shared_bytes = 64 << 10, .stream = stream, .dependent = i > 0}, memory);
  ARCHD_CALL(cuStreamEndCapture, stream, &graph);
  EXPECT_THAT(Take(1), ElementsAre(0));
  ARCHD_CALL(cuGraphInstantiateWithFlags, &executable, graph, 0);
  for (int i = 0; i < 3; ++i) ARCHD_CALL(cuGraphLaunch, executable, stream);
  EXPECT_THAT(Take(1), ElementsAre(15));
}

TEST_F(Gpu, ATensorMapByValue) {
  Put(Iota(1024));
  CUtensorMap map{};
  const std::array<cuuint64_t, 2> size = {32, 32};
  const cuuint64_t stride = 32 * sizeof(int);
  const std::array<cuuint32_t, 2> box = {8, 8};
  const std::array<cuuint32_t, 2> steps = {1, 1};
  ARCHD_CALL(cuTensorMapEncodeTiled, &map, CU_TENSOR_MAP_DATA_TYPE_INT32, 2,
             reinterpret_cast<void*>(memory),  // NOLINT(performance-no-int-to-ptr)
             size.data(), &stride, box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
             CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_NONE,
             CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  Features().Kernel("copy_tile").Launch({}, map, memory + 8192);
  const std::vector<int> tile = Take(64, memory + 8192);
  for (int i = 0; i < 64; ++i) EXPECT_EQ(tile[i], (8 + i / 8) * 32 + 8 + i % 8);
}

TEST_F(Gpu, HopperFeaturesAreOnByDefault) {
  archd::Client()
      .Load({.file = SourcePath("tests/gpu/wgmma.cu"),
             .options = {"-I" + DepsPath("cutlass/include")}})
      .Kernel("multiply_sm90")
      .Launch({.block = 128}, memory);
  EXPECT_THAT(Take<float>(512), ::testing::Each(32));
}

TEST_F(Gpu, KernelFactsAreTheDrivers) {
  const archd::Module module = Features();
  for (size_t i = 0; i < module.Image().Info().kernel_count; ++i) {
    const archd::KernelInfo info = module.Image().Kernel(i);
    for (const auto& [attribute, ours] :
         {std::pair(CU_FUNC_ATTRIBUTE_NUM_REGS, info.registers),
          std::pair(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, info.shared_bytes),
          std::pair(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, info.local_bytes),
          std::pair(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, info.largest_block)}) {
      int theirs = 0;
      ARCHD_CALL(cuFuncGetAttribute, &theirs, attribute, module.Kernel(info.symbol).Function());
      EXPECT_EQ(ours, theirs) << info.signature << ", attribute " << attribute;
    }
  }
  EXPECT_THAT(ErrorOf([&] { module.Kernel("many_registers").Launch({.block = 1024}, memory, 1); }),
              HasSubstr("over sm_90's limit of 65536"));
}

TEST_F(Gpu, LinkedSourcesLtoAndDeviceSideLaunches) {
  archd::Request request{
      .source =
          "extern __device__ int twice(int);\n__global__ void child(int* out, int n) { "
          "out[threadIdx.x] = twice(n + threadIdx.x); }\n"
          "template <int N> __global__ void parent(int* out) { child<<<1, 3>>>(out, N); }\n",
      .headers = {{"twice.cu", "__device__ int twice(int n) { return 2 * n; }\n"}},
      .kernels = {"parent<2 + 3>"},
      .link = {"twice.cu"}};
  for (const char* compiler : {"auto", "nvcc"}) {
    for (const char* option : {"-rdc=true", "-dlto"}) {
      request.compiler = compiler;
      request.options = {option};
      Put({0, 0, 0});
      archd::Client().Load(request).Kernel("parent<2 + 3>").Launch({}, memory);
      EXPECT_THAT(Take(3), ElementsAre(10, 12, 14)) << compiler << option;
    }
  }
}

TEST_F(Gpu, PtxDebugBuildsAndTheOlderToolkit) {
  const std::string source =
      "#include <cuda/std/cassert>\n__global__ void k(int* out) { assert(out); printf(\"\"); *out "
      "= __CUDA_ARCH__; }";
  for (const auto& [request, expected] : std::vector<std::pair<archd::Request, int>>{
           {{.source = source, .target = "compute_80"}, 800},
           {{.source = source, .virtual_arch = "compute_86"}, 860},
           {{.source = source, .options = {"-G"}}, 900},
           {{.source = source, .options = {"-lineinfo"}, .toolkit = "12.9"}, 900}}) {
    Put({0});
    archd::Client().Load(request).Kernel("k").Launch({}, memory);
    EXPECT_THAT(Take(1), ElementsAre(expected));
  }
}

TEST_F(Gpu, AFatbinOfSeveralArchitecturesLoads) {
  Write("k.cu", "extern \"C\" __global__ void k() {}");
  ASSERT_EQ(
      Build({"k.cu", "--arch", "sm_80,sm_90,sm_120,compute_75", "-o", "k.fatbin"}).output.status,
      0);
  EXPECT_EQ(
      Execute({Program("libexec/archd-peer"), "probe", "k.fatbin", "k"}, {"CUDA_DISABLE_PTX_JIT=1"})
          .out,
      "0\n");
}

class Tiles : public Gpu {
 protected:
  Tiles() { StartDaemon({"--toolkit", DepsPath("cuda-13.5")}); }
};

TEST_F(Tiles, ATileKernelWithEitherCompiler) {
  for (const char* compiler : {"nvrtc", "nvcc"}) {
    Put({0});
    archd::Client()
        .Load({.source = "#include <cuda_tile.h>\n__tile_global__ void fill(int* p) { *p = 7; }",
               .options = {"-std=c++20", "-enable-tile"},
               .compiler = compiler})
        .Kernel("fill")
        .Launch({}, memory);
    EXPECT_THAT(Take(1), ElementsAre(7)) << compiler;
  }
}

using Example = InWorld;

TEST_F(Example, RunsAndRunsAgainWithTheDaemonStopped) {
  Daemon& daemon = StartDaemon();
  for (const char* origin : {"compiled", "local"}) {
    const Output output =
        Execute({Program("libexec/archd-example"), SourcePath("client/examples/kernels"),
                 DepsPath("cutlass/include")});
    EXPECT_EQ(output.out, Format("template: sm_90a, {0}, right\nCUB sort: sm_90a, {0}, "
                                 "right\nCUTLASS GEMM: sm_90a, {0}, right\n",
                                 origin))
        << output;
    daemon.Stop();
  }
}

}  // namespace
}  // namespace archd::impl::test
