// archd-nvcc beside plain nvcc, ccache and sccache.
#include <filesystem>
#include <thread>

#include "client/core/connection.h"
#include "common/base/resources.h"
#include "tests/bench/bench.h"
#include "tests/support/services.h"

namespace archd::impl::test {
namespace {

Strings CompileCommand(const std::string& launcher, const std::string& source,
                       const std::vector<int>& architectures = {80, 90}) {
  Strings command = {CudaPath("bin/nvcc"), "-c", source, "-o", source + ".o", "-O2", "-MD", "-MF",
                     source + ".d"};
  if (!launcher.empty()) command.insert(command.begin(), launcher);
  for (const int number : architectures)
    Append(command, {"-gencode", Format("arch=compute_{0},code=sm_{0}", number)});
  return command;
}

class Launchers : public World {
 public:
  Launchers() {
    setenv("CCACHE_DIR", Path("ccache").c_str(), 1);
    setenv("SCCACHE_SERVER_UDS", Path("sccache.sock").c_str(), 1);
    setenv("SCCACHE_REDIS_ENDPOINT", redis_.url().c_str(), 1);
    setenv("ARCHD_CONFIG",
           ReplaceAll(daemon_.Token("runner", "publish"), "ARCHD_CONFIG=", "").c_str(), 1);
  }
  ~Launchers() { Execute({sccache_, "--stop-server"}); }

  void Files() {
    Heading("One file, two architectures (ms)",
            {"source", "nvcc", "miss", "ratio", "nvcc, one core", "miss, one core", "ratio",
             "ccache hit", "hit", "ratio"});
    for (const char* name : {"saxpy", "half_norm", "cub_sort"}) {
      const auto miss = [&](const std::string& launcher, bool pinned) {
        return [=, this] {
          Strings command = CompileCommand(launcher, NewSource(name));
          if (pinned) command.insert(command.begin(), {"taskset", "1"});
          return MillisOf([&] { MustRun(command); });
        };
      };
      const auto cold = Race(Scale("BENCH_ROUNDS", 7), {miss("", false), miss(archd_, false),
                                                        miss("", true), miss(archd_, true)});
      const std::string source = NewSource(name);
      const auto hit = [&](const std::string& launcher) {
        return [=] { return MillisOf([&] { MustRun(CompileCommand(launcher, source)); }); };
      };
      const auto warm = Race(200, {hit(ccache_), hit(archd_)});
      Row({name, Number(cold[0]), Number(cold[1]), Number(cold[1] / cold[0]), Number(cold[2]),
           Number(cold[3]), Number(cold[3] / cold[2]), Number(warm[0]), Number(warm[1]),
           Times(warm[0] / warm[1])});
    }
  }

  void FourthArchitecture() {
    Heading("A fourth architecture (ms)", {"source", "ccache", "archd-nvcc", "ratio"});
    for (const char* name : {"saxpy", "unrolled_conv"}) {
      const auto add = [&](const std::string& launcher) {
        return [=, this] {
          const std::string source = NewSource(name);
          MustRun(CompileCommand(launcher, source, {75, 80, 86}));
          return MillisOf([&] { MustRun(CompileCommand(launcher, source, {75, 80, 86, 90})); });
        };
      };
      const auto times = Race(3, {add(ccache_), add(archd_)});
      Row({name, Number(times[0]), Number(times[1]), Times(times[0] / times[1])});
    }
  }

  void Project() {
    constexpr std::array kMix = {
        "saxpy",     "atomic_histogram", "saxpy",     "unrolled_conv", "wmma_tile",
        "half_norm", "atomic_histogram", "wmma_tile", "saxpy",         "cub_scan"};
    for (size_t file = 0; file < 50; ++file)
      project_.push_back(NewSource(kMix.at(file % kMix.size())));
    setenv("CCACHE_REMOTE_STORAGE", redis_.url().c_str(), 1);
    std::vector<uint64_t> bytes;
    for (const std::string& launcher : {ccache_, sccache_, archd_}) {
      const uint64_t before = RedisBytes() + daemon_.Count("store_bytes");
      OnNewRunner(launcher);
      bytes.push_back(RedisBytes() + daemon_.Count("store_bytes") - before);
    }
    const uint64_t published = daemon_.Count("packages_published");
    const auto near =
        Race(15, {[&] { return OnNewRunner(ccache_); }, [&] { return OnNewRunner(archd_); }});
    const double far = OnNewRunner(sccache_);
    if (daemon_.Count("packages_published") != published) Fail(Code::kInternal, "a runner missed");
    Heading("50 files on a new runner with a warm farm",
            {"launcher", "ms", "ratio", "bytes in the farm"});
    Row({"archd-nvcc", Number(near[1]), "", FormatSize(bytes[2])});
    Row({"ccache, Redis", Number(near[0]), Times(near[0] / near[1]), FormatSize(bytes[0])});
    Row({"sccache, Redis", Number(far), Times(far / near[1]), FormatSize(bytes[1])});
  }

 private:
  // With other device code than any before, so that no stage hits.
  std::string NewSource(const char* name) {
    ++sources_;
    std::string source =
        Write(Format("src/{}_{}.cu", name, sources_),
              ReadFile(KernelPath(name)) +
                  Format("__global__ void own{0}(int* x) {{ *x = {0}; }}\n", sources_));
    std::this_thread::sleep_for(Millis(20));
    return source;
  }

  uint64_t RedisBytes() const {
    return std::stoull(redis_.Ask({"EVAL",
                                   "local n = 0 for _, k in ipairs(redis.call('keys', '*')) do "
                                   "n = n + #k + redis.call('strlen', k) end return n",
                                   "0"}));
  }

  // No local cache, and no helper process that an earlier build left.
  double OnNewRunner(const std::string& launcher) {
    NewNode();
    RemoveTree(Path("ccache"));
    Execute({sccache_, "--stop-server"});
    StopPrivateDaemon();
    for (const std::string& source : project_) std::filesystem::remove(source + ".o");
    std::atomic<size_t> next = 0;
    return MillisOf([&] {
      std::vector<std::jthread> jobs;
      while (jobs.size() < AvailableCores()) {
        jobs.emplace_back([&] {
          for (size_t file = 0; (file = next++) < project_.size();)
            MustRun(CompileCommand(launcher, project_[file]));
        });
      }
    });
  }

  const std::string archd_ = Program("bin/archd-nvcc");
  const std::string ccache_ = DepsPath("ccache/bin/ccache");
  const std::string sccache_ = DepsPath("sccache/bin/sccache");
  RedisServer redis_;
  Daemon daemon_{Path("daemon"), {"--listen", "127.0.0.1:0"}};
  Strings project_;
  size_t sources_ = 0;
};

}  // namespace

void BenchLauncher() {
  Launchers launchers;
  launchers.Files();
  launchers.FourthArchitecture();
}

void BenchRunner() { Launchers().Project(); }

}  // namespace archd::impl::test
