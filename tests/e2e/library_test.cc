// libarchd against a driver: the fake one, or the real one when run on a GPU.
#include <cuda.h>
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <archd/archd.hpp>
#include <csignal>
#include <thread>

#include "tests/support/fixture.h"

extern "C" const char* LoadAndLaunchFromC(const char* file);

namespace archd::impl::test {
namespace {

class Library : public InWorld {
 protected:
  Library() : daemon(StartDaemon({"--jobs", "2"})) {
    Write("k.cu",
          "struct Pair { int a; double b; };\n__device__ int counter;\nnamespace ns { __constant__ "
          "float table[4]; }\n"
          "extern \"C\" __global__ void plain(int n, float* p) {}\n__global__ void by_value(Pair) "
          "{}\n"
          "template <class T, int N> __global__ void scale(T*) {}\ntemplate __global__ void "
          "scale<double, 2>(double*);\n");
  }

  static archd_status StatusOf(const std::function<void()>& work) {
    try {
      work();
    } catch (const archd::Error& error) {
      return error.status();
    }
    return ARCHD_OK;
  }

  Daemon& daemon;
};

TEST_F(Library, FindsKernelsAndVariablesByTheirNames) {
  const archd::Module module =
      archd::Client().Load({.file = "k.cu", .kernels = {"scale<float, 4>"}});
  for (const char* name :
       {"plain", "by_value", "scale<float, 4>", "scale<float,4>", "scale<double, 2>"}) {
    EXPECT_NE(module.Kernel(name).Function(), nullptr) << name;
  }
  EXPECT_THAT(ErrorOf([&] { module.Kernel("scale<int, 1>"); }),
              HasSubstr("scale<double, 2>, scale<float, 4>"));
  EXPECT_NE(module.Variable("counter").address, 0);
  EXPECT_NE(module.Variable("ns::table").address, 0);
  EXPECT_THAT(ErrorOf([&] { module.Variable("count"); }), HasSubstr("no variable 'count'"));
  module.Prepare();
  EXPECT_STREQ(module.Image().Info().origin, "compiled");
  EXPECT_EQ(module.Kernel("plain").Info().parameter_count, 2);
}

TEST_F(Library, LaunchChecksArgumentsAndNamesBrokenLimits) {
  // The kernel keeps its module, and the module needs no client.
  const archd::Kernel kernel = archd::Client().Load({.file = "k.cu"}).Kernel("plain");
  float* pointer = nullptr;
  const auto launch = [&](const archd::LaunchConfig& config) {
    return ErrorOf([&] { kernel.Launch(config, 1, pointer); });
  };
  EXPECT_EQ(launch({.grid = {4, 2}, .block = 256}), "no error");
  EXPECT_EQ(launch({.shared_bytes = 90 << 10}), "no error");
  EXPECT_EQ(launch({.grid = 32, .cluster = 16}), "no error");
  EXPECT_EQ(launch({.cooperative = true}), "no error");
  EXPECT_THAT(ErrorOf([&] { kernel.Launch({}, 1); }),
              HasSubstr("plain takes 2 arguments, and got 1"));
  EXPECT_THAT(ErrorOf([&] { kernel.Launch({}, size_t{1}, pointer); }),
              HasSubstr("argument 1 of plain has 4 bytes, and got 8"));
  EXPECT_THAT(launch({.block = 1025}),
              HasSubstr("threads per block: 1025, which is 1 over the limit of 1024"));
  EXPECT_THAT(launch({.shared_bytes = 228 << 10}), HasSubstr("1024 over sm_90's limit of 232448"));
  EXPECT_THAT(launch({.grid = 0}), HasSubstr("is empty"));
  EXPECT_THAT(launch({.grid = {1, 0}}), HasSubstr("is empty"));
  EXPECT_THAT(launch({.grid = 3, .cluster = 2}), HasSubstr("not a multiple of the cluster"));
  EXPECT_THAT(launch({.grid = 100000, .block = 1024, .cooperative = true}),
              HasSubstr("a cooperative grid of 100000 blocks does not fit"));
  EXPECT_THAT(ErrorOf([&] { launch({.grid = -1}); }), HasSubstr("negative"));
  EXPECT_EQ(cuCtxSynchronize(), CUDA_SUCCESS);
}

TEST_F(Library, AModuleOutlivesItsContext) {
  const archd::Kernel kernel = archd::Client().Load({.file = "k.cu"}).Kernel("plain");
  for (int round = 0; round < 2; ++round) {
    kernel.Launch({.shared_bytes = 90 << 10}, 1, CUdeviceptr{0});
    EXPECT_EQ(cuCtxSynchronize(), CUDA_SUCCESS);
    ASSERT_EQ(cuDevicePrimaryCtxReset(0), CUDA_SUCCESS);
    ASSERT_EQ(cuCtxSetCurrent(nullptr), CUDA_SUCCESS);
  }
  EXPECT_EQ(daemon.Count("compiles"), 1);
}

TEST_F(Library, RefusesToLoadAnImageForAnotherGpu) {
  const archd::Image image = archd::Client().Fetch({.file = "k.cu", .target = "sm_75"});
  EXPECT_THAT(ErrorOf([&] { archd::Module{image}; }),
              HasSubstr("the image is for sm_75, and device 0 has capability"));
  EXPECT_THAT(image.CheckLaunch("plain", {.shared_bytes = 65 << 10}),
              HasSubstr("1024 over sm_75's limit"));
  // The driver itself takes it, and only later says that there is no image.
  CUlibrary library = nullptr;
  CUkernel kernel = nullptr;
  ASSERT_EQ(
      cuLibraryLoadData(&library, image.Bytes().data(), nullptr, nullptr, 0, nullptr, nullptr, 0),
      CUDA_SUCCESS);
  EXPECT_EQ(cuLibraryGetKernel(&kernel, library, "plain"), CUDA_ERROR_NO_BINARY_FOR_GPU);
  cuLibraryUnload(library);
}

TEST_F(Library, SourcesAndHeadersFromMemory) {
  archd::Request request{.source = "#include \"a/a.h\"\n" + ValueKernel("N"),
                         .name = "mem.cu",
                         .headers = {{"a/a.h", "#include \"b.h\"\n"}, {"a/b.h", "#define N 1\n"}}};
  Write("a/a.h", "#error from the disk\n");
  const archd::Client client;
  EXPECT_NE(client.Load(request).Kernel("value<1>").Handle(), nullptr);
  request.headers["a/b.h"] = "#define N 2\n";
  EXPECT_NE(client.Load(request).Kernel("value<2>").Handle(), nullptr);
  request.headers["a/b.h"] = "\n#error here\n";
  EXPECT_THAT(ErrorOf([&] { client.Load(request); }), HasSubstr("\na/b.h:2"));
}

TEST_F(Library, ABatchIsOneExchangeWithAnAnswerForEach) {
  Write("v.cu", ValueKernel("N"));
  std::vector<archd::Request> requests;
  for (int i = 0; i < 20; ++i)
    requests.push_back({.file = "v.cu", .options = {Format("-DN={}", i % 10)}});
  const std::vector<archd::Module> modules = archd::Client().LoadAll(requests);
  for (int i = 0; i < 20; ++i)
    EXPECT_NE(modules[i].Kernel(Format("value<{}>", i % 10)).Function(), nullptr);
  EXPECT_EQ(daemon.Count("compiles"), 10);

  NewNode();
  const uint64_t before = daemon.Count("requests");
  requests[3].file = "absent.cu";
  const archd::Batch batch = archd::Client().Start(requests);
  EXPECT_EQ(StatusOf([&] { batch.Load(3); }), ARCHD_INVALID);
  EXPECT_STREQ(batch.Fetch(19).Info().origin, "server");
  EXPECT_TRUE(Eventually([&] { return daemon.log().contains("\"actions\":19"); }));
  EXPECT_EQ(daemon.Count("requests") - before, 2);  // With this question.
}

TEST_F(Library, AsynchronousCacheOnlyAndWithADeadline) {
  Write("slow.cu", SlowKernel("1"));
  const archd::Client client;
  EXPECT_EQ(StatusOf([&] { client.Load({.file = "slow.cu"}, {.cache_only = true}); }),
            ARCHD_NOT_FOUND);
  daemon.Pause();
  EXPECT_EQ(StatusOf([&] { client.Load({.file = "slow.cu"}, {.timeout = Millis(100)}); }),
            ARCHD_DEADLINE);
  client.LoadAsync({.file = "slow.cu"});  // Dropping it must not wait for the daemon.
  const archd::Batch pending = client.LoadAsync({.file = "slow.cu"});
  EXPECT_FALSE(pending.Ready());
  daemon.Resume();
  EXPECT_NE(pending.Load().Kernel("value<1>").Handle(), nullptr);
  daemon.Stop();
  EXPECT_TRUE(client.LoadAsync({.file = "slow.cu"}).Ready());
  EXPECT_STREQ(client.Fetch({.file = "slow.cu"}, {.cache_only = true}).Info().origin, "local");
}

TEST_F(Library, ForkedWorkersAndThreadsFetchToo) {
  Write("v.cu", ValueKernel("N"));
  const archd::Client client;
  const auto fetch = [&](int n) {
    return client.Fetch({.file = "v.cu", .options = {Format("-DN={}", n)}, .target = "sm_90"})
               .Kernel(0)
               .signature == Format("void value<{}l>()", n);
  };
  ASSERT_TRUE(fetch(0));
  std::vector<pid_t> workers(4);
  for (int i = 0; i < 4; ++i) {
    workers[i] = fork();
    if (workers[i] == 0) _exit(fetch(i + 1) && fetch(9) ? 0 : 1);
  }
  for (const pid_t worker : workers) EXPECT_EQ(Wait(worker), 0);
  std::vector<std::jthread> threads(4);
  for (int i = 0; i < 4; ++i) threads[i] = std::jthread([&, i] { EXPECT_TRUE(fetch(10 + i % 2)); });
  threads.clear();
  EXPECT_EQ(daemon.Count("compiles"), 8);
  EXPECT_THAT(ChildrenOf(getpid()), ElementsAre(daemon.pid()));  // The agent is nobody's child.
}

TEST_F(Library, TheCInterface) {
  EXPECT_STREQ(LoadAndLaunchFromC("k.cu"), "");
  EXPECT_THAT(LoadAndLaunchFromC("absent.cu"), HasSubstr("absent.cu"));
  archd_client* client = nullptr;
  archd_module* module = nullptr;
  const archd_request unsized{};
  ASSERT_EQ(archd_client_create(nullptr, &client), ARCHD_OK);
  EXPECT_EQ(archd_load(client, &unsized, nullptr, &module), ARCHD_INVALID);
  EXPECT_EQ(archd_load(client, nullptr, nullptr, &module), ARCHD_INVALID);
  archd_client_destroy(client);
  EXPECT_THAT(ErrorOf([] { archd::Client({{"sever", "x"}, {"offline", "1"}}); }),
              HasSubstr("no setting 'sever'"));
}

TEST_F(Library, TheDriverIsTheOneThatTheRunMeant) {
  std::array<char, 100> name{};
  ASSERT_EQ(cuInit(0), CUDA_SUCCESS);
  cuDeviceGetName(name.data(), name.size(), 0);
  EXPECT_EQ(name.data() == std::string("Fake GPU"), GetEnv("TEST_REAL_DRIVER").empty());
}

// These choose the fake driver's devices.
using FakeOnly = Library;

TEST_F(FakeOnly, EachDeviceLoadsItsOwnVariant) {
  setenv("FAKE_GPUS", "9.0,8.0", 1);
  Write("cub.cu",
        "#include <cub/thread/thread_operators.cuh>\ntemplate <class Op> __global__ void k() "
        "{}\ntemplate __global__ void k<cub::ArgMax>();\n");
  const archd::Client client;
  const archd::Kernel hopper =
      client.Load({.file = "cub.cu"}, {.device = 0}).Kernel("k<cub::ArgMax>");
  CUcontext context = nullptr;
  cuDevicePrimaryCtxRetain(&context, 1);
  cuCtxSetCurrent(context);
  const archd::Kernel ampere = client.Load({.file = "cub.cu"}).Kernel("k<cub::ArgMax>");
  EXPECT_STRNE(hopper.Info().symbol, ampere.Info().symbol);
  ampere.Launch({});
  EXPECT_THAT(
      ErrorOf([&] { hopper.Launch({}); }),
      HasSubstr("loaded as sm_90a for device 0, and the current device 1 has capability 8.0"));
  EXPECT_EQ(StatusOf([&] { client.Load({.file = "cub.cu"}, {.device = 2}); }), ARCHD_NO_DEVICE);
  cuCtxSetCurrent(nullptr);
}

TEST_F(FakeOnly, ALaunchOptsInOnTheDeviceOfItsStream) {
  setenv("FAKE_GPUS", "9.0,9.0,8.0", 1);
  const archd::Kernel kernel = archd::Client().Load({.file = "k.cu"}).Kernel("plain");
  std::array<CUstream, 3> streams{};
  CUcontext context = nullptr;
  for (const int device : {2, 1, 0}) {
    cuDevicePrimaryCtxRetain(&context, device);
    cuCtxSetCurrent(context);
    cuStreamCreate(&streams.at(device), 0);
  }
  const auto launch = [&](const archd::LaunchConfig& config) {
    return ErrorOf([&] { kernel.Launch(config, 1, CUdeviceptr{0}); });
  };
  EXPECT_EQ(launch({.shared_bytes = 90 << 10, .stream = streams[0]}), "no error");
  EXPECT_EQ(launch({.shared_bytes = 90 << 10, .stream = streams[1]}), "no error");
  EXPECT_EQ(launch({.grid = 16, .stream = streams[1], .cluster = 16}), "no error");
  EXPECT_THAT(launch({.stream = streams[2]}),
              HasSubstr("the stream's device 2 has capability 8.0"));
  CUcontext after = nullptr;
  cuCtxGetCurrent(&after);
  EXPECT_EQ(after, context);
  cuCtxSetCurrent(nullptr);
}

TEST_F(FakeOnly, AFallbackLoads) {
  setenv("FAKE_GPUS", "15.0", 1);
  setenv("FAKE_DRIVER", "14.0", 1);
  const archd::Module module = archd::Client().Load({.file = "k.cu"});
  EXPECT_TRUE(module.Image().Info().fallback);
  module.Kernel("plain").Launch({}, 1, CUdeviceptr{0});
}

}  // namespace
}  // namespace archd::impl::test
