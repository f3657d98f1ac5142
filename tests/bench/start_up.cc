// From nothing to 100 resolved functions on a GPU. Each sample is a new process, timed from when
// its context exists.
#include <deque>

#include "common/base/resources.h"
#include "tests/bench/bench.h"

namespace archd::impl::test {
namespace {

constexpr int kKernels = 100;

struct Set {
  std::string kernel;
  Strings sources;

  Strings With(std::string_view ending) const {
    Strings paths = sources;
    for (std::string& path : paths) path += ending;
    return paths;
  }
};

// Files of their own, which costs archd more than one file with a hundred -D would.
Set MakeSet(const World& world, const std::string& name, const std::string& kernel) {
  Set set{kernel};
  const std::string text = ReadFile(KernelPath(name));
  std::deque<Process> running;
  for (int i = 0; i < kKernels; ++i) {
    const std::string source = world.Write(Format("{}/{}.cu", name, i),
                                           ReplaceAll(text, "SALT 0", Format("SALT {}", i + 1)));
    set.sources.push_back(source);
    running.emplace_back(
        Strings{CudaPath("bin/nvcc"), "-cubin", "-arch=sm_90", source, "-o", source + ".nvcc"});
    running.emplace_back(
        Strings{Program("libexec/archd-peer"), "nvrtc", CudaPath(), source, source + ".nvrtc"});
    for (; running.size() > (i + 1 < kKernels ? AvailableCores() : 0); running.pop_front())
      running.front().Wait();
  }
  return set;
}

double Start(const std::string& how, const Set& set, std::string_view ending,
             const Strings& environment = {}) {
  Strings command = {Program("libexec/archd-peer"), "start", how, set.kernel, CudaPath()};
  Append(command, set.With(ending));
  return std::stod(MustRun(command, environment).out);
}

}  // namespace

void BenchStartUp() {
  World world;
  const Daemon daemon(world.Path("daemon"), {"--listen", "127.0.0.1:0"});
  const std::string config = daemon.Token("bench", "build");
  setenv("ARCHD_CONFIG", config.substr(config.find('=') + 1).c_str(), 1);
  const uint64_t rounds = Scale("BENCH_ROUNDS", 5) + 2;
  const Set small = MakeSet(world, "saxpy", "saxpy");
  const Set cub = MakeSet(world, "cub_sort", "sort_tiles");
  const double small_cold = Start("archd", small, "");
  const double cub_cold = Start("archd", cub, "");
  daemon.Settle();

  Heading("Start-up of 100 kernels, ms",
          {"Kernels", "From", "archd", "Peer", "Peer's time", "Peer / archd"});
  const auto row = [](const char* kernels, const char* from, double ours, const char* peer,
                      double theirs) {
    Row({kernels, from, Number(ours), peer, Number(theirs), Times(theirs / ours)});
  };
  // Each peer goes through whichever of the driver's two interfaces is faster for it.
  const auto warm = Race(rounds, {[&] { return Start("archd", small, ""); },
                                  [&] { return Start("library", small, ".nvrtc"); },
                                  [&] { return Start("module", small, ".nvrtc"); }});
  row("saxpy", "local cache", warm[0], "ready cubins, as libraries", warm[1]);
  row("saxpy", "local cache", warm[0], "ready cubins, as modules", warm[2]);
  const auto heavy = Race(rounds, {[&] { return Start("archd", cub, ""); },
                                   [&] { return Start("library", cub, ".nvcc"); },
                                   [&] { return Start("module", cub, ".nvcc"); },
                                   [&] { return Start("library", cub, ".nvrtc"); },
                                   [&] { return Start("module", cub, ".nvrtc"); }});
  row("cub_sort", "local cache", heavy[0], "nvcc's cubins", std::min(heavy[1], heavy[2]));
  row("cub_sort", "local cache", heavy[0], "NVRTC's cubins", std::min(heavy[3], heavy[4]));

  const auto fresh = Race(rounds, {[&] {
                                     // No local cache, no agent, and so a new TLS connection.
                                     MustRun({Program("bin/archctl"), "stop"});
                                     world.NewNode();
                                     return Start("archd", small, "");
                                   },
                                   [&] { return Start("nvrtc", small, ""); }});
  row("saxpy", "warm daemon, new node", fresh[0], "NVRTC in the process", fresh[1]);
  row("saxpy", "cold daemon (one run)", small_cold, "NVRTC in the process", fresh[1]);
  Row({"cub_sort", "cold daemon (one run)", Number(cub_cold), "", "", ""});
}

}  // namespace archd::impl::test
