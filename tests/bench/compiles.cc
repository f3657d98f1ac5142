// Misses: against NVRTC in a new process, and against nvcc.
#include <cmath>
#include <deque>

#include "common/base/resources.h"
#include "tests/bench/bench.h"

namespace archd::impl::test {
namespace {

std::string Memory(pid_t process) {
  const std::optional<uint64_t> bytes = ResidentBytes(std::to_string(process));
  if (!bytes) Fail(Code::kInternal, "process {} has ended", process);
  return FormatSize(*bytes);
}

// In its last use of SALT, which changes the instructions.
std::string Edited(std::string text) { return text.insert(text.rfind("SALT"), "2 + "); }

}  // namespace

void BenchCompiles() {
  const World world;
  const Daemon daemon(world.Path("daemon"));
  const Daemon unconfined(world.Path("unconfined"), {}, {},
                          {Program("libexec/archd-restrict"), "no-landlock"});
  daemon.Use();
  const std::string peer = Program("libexec/archd-peer");
  const uint64_t rounds = Scale("BENCH_ROUNDS", 5);
  MustRun({peer, "fetch", world.Write("start.cu", "#define START\n#include <cuda/std/cstddef>\n")});

  Heading("Compiles for sm_90, ms",
          {"Kernel", "nvcc -cubin", "NVRTC", "archd, wholly new", "archd, an edit",
           "archd, another -D", "archd, an edit before the kernel", "vs NVRTC", "vs nvcc"});
  const Strings names = {"saxpy",     "unrolled_conv", "half_norm",        "cub_sort",
                         "cute_gemm", "wmma_tile",     "atomic_histogram", "cub_scan"};
  std::array<double, 2> products{1, 1};
  for (size_t k = 0; k < names.size(); ++k) {
    const std::string text = ReadFile(KernelPath(names[k]));
    const std::string file = world.Write("k.cu", text);
    const auto time = [&](Strings command, const Strings& options) {
      daemon.Settle();
      std::this_thread::sleep_for(Seconds(1));  // Nothing of the last sample runs into this one.
      Append(command, options);
      if (text.contains("cute")) command.push_back("-I" + DepsPath("cutlass/include"));
      return MillisOf([&] { MustRun(command); });
    };
    std::array<Samples, 6> samples;
    for (uint64_t round = 0; round < rounds; ++round) {
      // A macro of another name makes the leading includes new to the daemon, and another
      // SALT the PTX.
      const Strings options = {Format("-DSALT={}", 10 * round + 1),
                               Format("-DNEW_{}_{}", k, round)};
      world.Write("k.cu", text);
      samples[0].push_back(time({CudaPath("bin/nvcc"), "-cubin", "-arch=sm_90", file}, options));
      samples[1].push_back(time({peer, "nvrtc", CudaPath(), file, "k.cubin"}, options));
      samples[2].push_back(time({peer, "fetch", file}, options));
      samples[4].push_back(
          time({peer, "fetch", file}, {Format("-DSALT={}", 10 * round + 2), options[1]}));
      world.Write("k.cu", Edited(text));
      samples[3].push_back(time({peer, "fetch", file}, options));
      world.Write("k.cu", ReplaceAll(Edited(text), "#ifndef SALT", "struct New;\n#ifndef SALT"));
      samples[5].push_back(time({peer, "fetch", file}, options));
    }
    Strings row = {names[k]};
    for (const Samples& column : samples) row.push_back(Number(Median(column)));
    const double slower = std::max(Median(samples[3]), Median(samples[4]));
    for (size_t i = 0; i < 2; ++i) {
      products[i] *= Median(samples[1 - i]) / slower;
      row.push_back(Times(Median(samples[1 - i]) / slower));
    }
    Row(row);
    if (k == 4 || k + 1 == names.size()) {
      const double root = 1 / static_cast<double>(k + 1);
      Row({Format("geometric mean of the {}", k + 1), "", "", "", "", "", "",
           Times(std::pow(products[0], root)), Times(std::pow(products[1], root))});
    }
  }

  Heading("After two others with the same first includes, ms",
          {"Kernel", "NVRTC", "archd, a new source", "archd, its own header edited", "vs NVRTC"});
  for (const char* name : {"half_norm", "cub_sort", "cute_gemm"}) {
    const std::string text = ReadFile(KernelPath(name));
    int version = 0;
    const auto time = [&](bool by_archd, bool renamed) {
      ++version;
      const std::string own = Format("{}{}", name, renamed ? version : 0);
      world.Write(own + ".h", Format("#define SALT {}\n", version));
      const std::string file = world.Write(
          own + ".cu",
          ReplaceAll(text, "#ifndef SALT", Format("#include \"{}.h\"\n#ifndef SALT", own)));
      Strings command = by_archd ? Strings{peer, "fetch", file}
                                 : Strings{peer, "nvrtc", CudaPath(), file, "k.cubin"};
      if (text.contains("cute")) command.push_back("-I" + DepsPath("cutlass/include"));
      daemon.Settle();
      return MillisOf([&] { MustRun(command); });
    };
    for (const bool renamed : {true, false}) time(true, renamed);
    const auto ms =
        Race(rounds, {[&] { return time(false, true); }, [&] { return time(true, true); },
                      [&] { return time(true, false); }});
    Row({name, Number(ms[0]), Number(ms[1]), Number(ms[2]), Times(ms[0] / std::max(ms[1], ms[2]))});
  }

  Heading("The sandbox, and memory", {"", "With", "Without"});
  for (const char* compiler : {"nvrtc", "nvcc"}) {
    int salt = 0;
    const auto time = [&](const Daemon& chosen) {
      chosen.Settle();
      return MillisOf([&] {
        MustRun({Program("bin/archctl"), "build", KernelPath("saxpy"), "--arch", "sm_90",
                 "--compiler", compiler, Format("-DSALT={}", salt++)},
                {"ARCHD_SERVER=" + chosen.address()});
      });
    };
    const auto ms =
        Race(8 * rounds, {[&] { return time(daemon); }, [&] { return time(unconfined); }});
    Row({Format("saxpy by {}, ms", compiler), Number(ms[0]), Number(ms[1])});
  }
  Row({"idle daemon afterwards", Memory(daemon.pid()), ""});
  const pid_t fork_server = ChildrenOf(daemon.pid()).at(0);
  Row({"its fork server", Memory(fork_server), ""});
  for (const pid_t spare : ChildrenOf(fork_server)) Row({"the spare worker", Memory(spare), ""});
}

void BenchParallel() {
  const World world;
  const unsigned cores = AvailableCores();
  // Without precompiled headers, one compile and many do the same work.
  const Daemon daemon(world.Path("daemon"), {"--precompiled-size", "0"});
  daemon.Use();
  Heading(Format("{0} independent misses on {0} cores, ms", cores),
          {"Kernel", "One", "All", "Speed-up", "Of the ideal", "NVRTC processes, of the ideal"});
  int salt = 0;
  for (const char* name : {"unrolled_conv", "cub_sort"}) {
    const auto time = [&](unsigned count, bool by_archd) {
      Strings command = {Program("bin/archctl"), "build", "--arch", "sm_90"};
      Strings files;
      for (unsigned i = 0; i < count; ++i)
        files.push_back(world.Write(
            Format("k{}.cu", i),
            ReplaceAll(ReadFile(KernelPath(name)), "SALT 0", Format("SALT {}", ++salt))));
      Append(command, files);
      return MillisOf([&] {
        if (by_archd) MustRun(command);
        std::deque<Process> peers;
        for (const std::string& file : by_archd ? Strings() : files)
          peers.emplace_back(
              Strings{Program("libexec/archd-peer"), "nvrtc", CudaPath(), file, file + "bin"});
        for (Process& process : peers) process.Wait();
      });
    };
    time(1, true);
    const auto ms = Race(Scale("BENCH_ROUNDS", 5),
                         {[&] { return time(1, true); }, [&] { return time(cores, true); },
                          [&] { return time(1, false); }, [&] { return time(cores, false); }});
    const double share = ms[0] / ms[1];
    Row({name, Number(ms[0]), Number(ms[1]), Times(share * cores), Number(share),
         Number(ms[2] / ms[3])});
  }
}

}  // namespace archd::impl::test
