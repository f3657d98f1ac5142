// archctl doctor beside cuobjdump.
#include "tests/bench/bench.h"

namespace archd::impl::test {
namespace {

double MedianOf(const std::function<void()>& work) {
  return Race(Scale("BENCH_ROUNDS", 5), {[&] { return MillisOf(work); }})[0];
}

}  // namespace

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
      MustRun(
          {DepsPath("cuda-parts/nvidia/cu13/bin/cuobjdump"), "--list-elf", "--list-ptx", library});
    });
    Row({name, Number(ours), FormatSize(peak), Number(theirs), Times(theirs / ours)});
  }
}

}  // namespace archd::impl::test
