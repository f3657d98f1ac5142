// Every interface on ten times the work, on a slow line, and on a full store. It needs no GPU.
#include <thread>

#include "client/core/connection.h"
#include "common/model/record.h"
#include "tests/bench/bench.h"
#include "tests/support/services.h"
#include "tests/support/wire.h"

namespace archd::impl::test {
namespace {

Strings With(Strings first, const Strings& more) {
  Append(first, more);
  return first;
}
Strings CtlCommand(const Strings& words, const Strings& more = {}) {
  return With(With({Program("bin/archctl")}, words), more);
}

// A column for each size, and a row for each kind of work.
class Table {
 public:
  Table(std::string_view title, Strings columns) : title_(title), columns_(std::move(columns)) {}
  ~Table() {
    Heading(title_, With({"Work"}, columns_));
    for (const Strings& row : rows_) Row(row);
  }

  void Put(const std::string& work, const std::string& cell) {
    const auto row =
        std::ranges::find_if(rows_, [&](const Strings& one) { return one[0] == work; });
    (row != rows_.end() ? *row : rows_.emplace_back(1, work)).push_back(cell);
  }
  // GNU time has the program's own peak; ours would count this process's too.
  void Time(
      const std::string& work, const Strings& command, const Strings& environment = {},
      uint64_t rounds = 3, const std::function<void()>& before = [] {}) {
    const auto ms = Race(
        rounds, {[&] {
          before();
          return MillisOf([&] { MustRun(With({"time", "-f%M", "-opeak"}, command), environment); });
        }});
    Put(work, Format("{} ms, {} MiB", Number(ms[0]), std::stoul(ReadFile("peak")) >> 10));
  }

 private:
  std::string title_;
  Strings columns_;
  std::vector<Strings> rows_;
};

class Scales : public World {
 public:
  Scales() {
    daemon_.Use();
    daemon_.Settle();
    setenv("LD_LIBRARY_PATH", Program("fake-driver").c_str(), 1);
    setenv("PYTHONPATH", Program("python").c_str(), 1);
    setenv("CCACHE_DIR", Path("ccache").c_str(), 1);
  }

  void Kernels() {
    Table table("Kernels", {"1", "500", "5,000"});
    for (const int count : {1, 500, 5000}) {
      const Strings files = Sources(count);
      table.Time("archctl build, cold", CtlCommand({"build"}, files), {}, 1);
      Fetches(table, files);
      table.Time("archctl explain", CtlCommand({"explain"}));
      table.Time("archctl cache", CtlCommand({"cache"}));
      table.Time("archctl warm, all present", CtlCommand({"warm", "--arch", "9.0"}));
      MustRun(CtlCommand({"purge", "--namespace", "default"}));
    }
  }

  void Modules() {
    Table table("Kernels in one source", {"500", "5,000"});
    for (const int count : {500, 5000}) {
      std::string text;
      for (int i = 0; i < count; ++i)
        text += Format("namespace n {{ __global__ void k{0}(int* p) {{ *p *= {0}; }} }}\n", i);
      Write("many.cu", text);
      const std::string peer = Program("libexec/archd-peer");
      table.Time("NVRTC", {peer, "nvrtc", CudaPath(), "many.cu", "many.cubin"}, {}, 1);
      table.Time("archctl build, cold", CtlCommand({"build", "many.cu", "-o", "many.fatbin"}), {},
                 1);
      table.Time("C++, from the local cache, finding one", {peer, "find", "many.cu", "1"});
      table.Time("the same, finding each", {peer, "find", "many.cu", std::to_string(count)});
      table.Time("archctl build --json", CtlCommand({"build", "many.cu", "--json"}));
      table.Time("archctl doctor", CtlCommand({"doctor", "many.fatbin"}));
    }
  }

  void Headers() {
    Table table("Headers of one kernel", {"1", "500", "5,000"});
    for (const int count : {1, 500, 5000}) {
      std::string text;
      for (int i = 0; i < count; ++i) {
        Write(Format("inc/{}/h{}.h", i % 50, i),
              Format("#pragma once\nconstexpr int c{} = {};\n", i, count));
        text += Format("#include \"inc/{}/h{}.h\"\n", i % 50, i);
      }
      OneSource(table, text);
    }
  }

  void Images() {
    Table table("One image", {"5 MB", "50 MB"});
    for (const int megabytes : {5, 50}) {
      OneSource(table, Format("__device__ int table[{} << 18] = {{1}};\n", megabytes));
      MustRun(CtlCommand({"build", "one.cu", "-o", "one.fatbin"}));
      const Strings load = {Program("libexec/archd-runtime"), "cuModuleLoad", "one.fatbin", "k"};
      table.Time("C++, fetched from the local cache and not loaded",
                 {Program("libexec/archd-peer"), "find", "one.cu", "0"});
      table.Time("dd, reading it at once", {"dd", "if=one.fatbin", "of=/dev/null", "bs=64M"});
      table.Time("archctl doctor", CtlCommand({"doctor", "one.fatbin"}));
      table.Time("a program that loads it", load);
      table.Time("the same under archctl run", CtlCommand({"run", "--"}, load));
    }
  }

  void Delays() {
    Table table("From the daemon to a new node, by TLS", {"On loopback", "20 ms away"});
    const Strings files = Sources(100);
    Strings link = {CudaPath("bin/nvcc"), "-shared", "-cudart=none", "-Xcompiler=-fPIC",
                    "-arch=compute_80",   "-o",      "all.so"};
    for (int i = 0; i < 100; ++i)
      link.push_back(
          Write(Format("unit{}.cu", i), Format("extern \"C\" __global__ void k{}() {{}}", i)));
    MustRun(link);
    MustRun(CtlCommand({"warm", "all.so", "--arch", "9.0"}));
    MustRun(CtlCommand({"build"}, files));
    const Strings compile = {Program("bin/archd-nvcc"), CudaPath("bin/nvcc"), "-c", files[0]};
    MustRun(compile);
    const std::string config = daemon_.Token("far", "build");
    const std::string address = daemon_.tcp_address();
    for (const int delay : {0, 20}) {
      const Line line(std::stoi(address.substr(address.rfind(':') + 1)), Millis(delay));
      const auto time = [&](const char* work, const Strings& command) {
        table.Time(work, command, {config, Format("ARCHD_SERVER=127.0.0.1:{}", line.port())}, 5,
                   [this] {
                     StopPrivateDaemon();
                     NewNode();
                   });
      };
      time("1 kernel", CtlCommand({"build", files[0]}));
      time("100 kernels", CtlCommand({"build"}, files));
      time("archd-nvcc, 1 file", compile);
      time("archctl run, 100 fatbins", CtlCommand({"run", "--", Program("libexec/archd-runtime"),
                                                   "runtime", "./all.so", "k99"}));
      time("archctl stats", CtlCommand({"stats"}));
    }
  }

  void Stores() {
    Table table("Variants in the store", {"100,000", "1,000,000"});
    const std::string text = ReadFile(KernelPath("saxpy"));
    const Outcome real = Wire({daemon_.address()}).Resolve(text, Wire::Compile(text));
    const Strings hit = CtlCommand({"build"}, Sources(1));
    MustRun(hit);
    for (const uint64_t stored : {100'000, 1'000'000}) {
      daemon_.Stop();
      FillStore(daemon_.store() + "/cache", Decode<Result>(BodyOf(real.record)), stored);
      table.Put("the daemon's start", Number(MillisOf([&] { daemon_.Start(); })) + " ms");
      daemon_.Settle();
      table.Time("one hit", hit, {}, 9, [this] { NewNode(); });
      table.Time("archctl stats", CtlCommand({"stats"}));
      table.Time("the status page",
                 {"curl", "-sf", "--noproxy", "*", daemon_.started()["status_page"]});
      table.Time("archctl warm", CtlCommand({"warm", "--arch", "9.0", "--within", "1"}));
      table.Time("archctl purge", CtlCommand({"purge", "--source", "none.cu"}));
      table.Put("the daemon's memory", FormatSize(daemon_.Count("resident_bytes")));
    }
  }

 private:
  Strings Sources(int count) {
    Strings files;
    for (int i = 0; i < count; ++i) {
      files.push_back(Format("k{}.cu", i));
      Write(files.back(),
            Format("extern \"C\" __global__ void k(int* p) {{ *p = {} * {}; }}", i, count));
    }
    std::this_thread::sleep_for(Millis(100));  // Files of the clock's last tick are read each time.
    return files;
  }

  void Fetches(Table& table, const Strings& files) {
    daemon_.Settle();
    table.Time("archctl build, from the daemon", CtlCommand({"build"}, files), {}, 3,
               [this] { NewNode(); });
    const Strings load =
        With({Program("libexec/archd-peer"), "start", "archd", "k", CudaPath()}, files);
    table.Time("C++, from the local cache", load);
    table.Time("Python, from the local cache",
               With({"python3", "-Sc", "import archd, sys; archd.load_all(sys.argv[1:])"}, files));
    table.Time("archctl bundle", CtlCommand({"bundle", "--arch", "9.0", "-o", "bundle"}, files));
    table.Time("C++, from the bundle", load, {"ARCHD_BUNDLE=bundle"});
  }

  void OneSource(Table& table, const std::string& text) {
    Write("one.cu", text + "extern \"C\" __global__ void k() {}");
    std::this_thread::sleep_for(Millis(100));
    const Strings compile = {CudaPath("bin/nvcc"), "-arch=sm_90", "-c", "one.cu"};
    table.Time("nvcc -c", compile, {}, 1);
    table.Time("archd-nvcc, a miss", With({Program("bin/archd-nvcc")}, compile), {}, 1);
    table.Time("archd-nvcc, a hit", With({Program("bin/archd-nvcc")}, compile), {}, 9);
    table.Time("ccache, a hit", With({DepsPath("ccache/bin/ccache")}, compile), {}, 9);
    table.Time("archctl build, cold", CtlCommand({"build", "one.cu"}), {}, 1);
    Fetches(table, {"one.cu"});
  }

  Daemon daemon_{Path("daemon"), {"--listen", "127.0.0.1:0", "--http", "0"}};
};

}  // namespace

void BenchScale() {
  Scales scales;
  const std::string only = GetEnv("BENCH_TABLE");
  for (const auto& [name, table] : {std::pair("kernels", &Scales::Kernels),
                                    {"module", &Scales::Modules},
                                    {"headers", &Scales::Headers},
                                    {"image", &Scales::Images},
                                    {"delay", &Scales::Delays},
                                    {"store", &Scales::Stores}}) {
    if (only.empty() || only == name) (scales.*table)();
  }
}

}  // namespace archd::impl::test
