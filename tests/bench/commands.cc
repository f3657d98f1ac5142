// archctl as a whole process, on small and large inputs.
#include <thread>

#include "tests/bench/bench.h"

namespace archd::impl::test {
namespace {

double MedianOf(const std::function<void()>& work) {
  return Race(Scale("BENCH_ROUNDS", 5), {[&] { return MillisOf(work); }})[0];
}

}  // namespace

void BenchCommands() {
  World world;
  const Daemon daemon(world.Path("daemon"));
  daemon.Use();
  Heading("archctl build, ms", {"Input", "Cold", "From the daemon", "From the local cache"});
  const auto measure = [&](const std::string& title, const Strings& arguments) {
    Strings command = {Program("bin/archctl"), "build", "--arch", "sm_90"};
    Append(command, arguments);
    std::this_thread::sleep_for(
        Millis(100));  // Files written within the clock's last tick are read each time.
    const double cold = MillisOf([&] { MustRun(command); });
    daemon.Settle();
    const double remote = MedianOf([&] {
      world.NewNode();
      MustRun(command);
    });
    Row({title, Number(cold), Number(remote), Number(MedianOf([&] { MustRun(command); }))});
  };
  daemon.Settle();
  for (const int count : {1, 100, 1000}) {
    Strings files;
    for (int i = 0; i < count; ++i)
      files.push_back(world.Write(
          Format("k{}.cu", i), Format("__global__ void k(int* p) {{ *p = {} * {}; }}", i, count)));
    measure(Format("{} kernels", count), files);
  }
  for (const int count : {500, 5000}) {
    std::string text;
    for (int i = 0; i < count; ++i) {
      world.Write(
          Format("inc/{}/h{}.h", i % 50, i),
          Format("#pragma once\n#include \"../0/h0.h\"\nconstexpr int c{} = {};\n", i, count));
      text += Format("#include <{}/h{}.h>\n", i % 50, i);
    }
    measure(Format("1 kernel, {} headers", count),
            {world.Write("many.cu", text + "__global__ void k() {}"), "-Iinc"});
  }
  measure("a CUTLASS GEMM",
          {SourcePath("client/examples/kernels/gemm.cu"), "-I", DepsPath("cutlass/include")});
  measure("a 50 MB image", {world.Write("big.cu", "__device__ int table[50 << 18] = {1};")});
}

void BenchDoctor() {
  Heading("A verdict that names failing kernels, ms",
          {"Library", "doctor", "Its memory", "cuobjdump --list-elf --list-ptx", "Ratio"});
  for (const char* name : {"libcublasLt.so", "libcusparse.so", "libcurand.so"}) {
    const std::string library = CudaPath(Format("lib64/{}", name));
    if (!FileStamp::Of(library)) continue;
    const Strings doctor = {Program("bin/archctl"), "doctor", library, "--gpu", "GTX 1080 Ti"};
    const uint64_t peak = Execute(doctor).peak_bytes;
    const double ours = MedianOf([&] {
      if (Execute(doctor).status != 1) Fail(Code::kInternal, "{} should fail on Pascal", name);
    });
    const double theirs = MedianOf([&] {
      MustRun({DepsPath("tools/nvidia/cu13/bin/cuobjdump"), "--list-elf", "--list-ptx", library});
    });
    Row({name, Number(ours), FormatSize(peak), Number(theirs), Times(theirs / ours)});
  }
}

}  // namespace archd::impl::test
