// Replicas beside a single host, and what each service costs.
#include <deque>

#include "common/base/resources.h"
#include "tests/bench/bench.h"
#include "tests/support/services.h"
#include "tests/support/wire.h"

namespace archd::impl::test {
namespace {

class Farm : public World {
 public:
  void Batches() {
    const size_t count = std::min(AvailableCores(), 4U);
    const unsigned jobs = AvailableCores() / count;
    // As on hosts of their own. Unpinned, one replica of four jobs would get the best of all cores.
    const auto own_cores = [&](size_t replica) {
      return Strings{"taskset", "--cpu-list",
                     Format("{}-{}", replica * jobs, (replica + 1) * jobs - 1)};
    };
    Daemon& alone = Start(jobs, {}, own_cores(0));
    Daemon& roaming = Start(jobs, {});
    Daemon& wide = Start(jobs * count, {});
    Daemon& asked = Start(jobs, Shared(minio_.port()), own_cores(0));
    for (size_t more = 1; more < count; ++more) Start(jobs, Shared(minio_.port()), own_cores(more));
    Heading(Format("A cold batch, sent to one of {} replicas of {} jobs (ms)", count, jobs),
            {"Kernels", "One replica", "All replicas", "Speed-up", "One, unpinned",
             "One with all jobs"});
    for (const auto& [name, each] :
         {std::pair("unrolled_conv", 6U), {"cub_sort", 12U}, {"saxpy", 50U}}) {
      const auto cold = [&, name = name, files = each * AvailableCores()](const Daemon& daemon) {
        return [=, this, &daemon] { return Fetch(daemon, NewSources(name, files)); };
      };
      const auto ms =
          Race(Scale("BENCH_ROUNDS", 3), {cold(alone), cold(asked), cold(roaming), cold(wide)});
      Row({Format("{} {}", each * AvailableCores(), name), Number(ms[0]), Number(ms[1]),
           Times(ms[0] / ms[1]), Number(ms[2]), Number(ms[3])});
    }
    daemons_.clear();
  }

  void Hits() {
    const Daemon& alone = Start(AvailableCores(), {});
    const Daemon& replica = Start(AvailableCores(), Shared(minio_.port()));
    const auto hit = [](const Daemon& daemon) {
      const std::string text = ReadFile(KernelPath("saxpy"));
      const Wire wire({daemon.address()});
      wire.Resolve(text, Wire::Compile(text));
      return [=, request = Wire::Compile(text)] {
        return MillisOf([&] { wire.Call(request); }) * 1000;
      };
    };
    const auto micros = Race(20'000, {hit(alone), hit(replica)});
    Heading("Hits", {"Work", "Time"});
    Row({"one hit on a single host", Number(micros[0]) + " us"});
    Row({"one hit from a replica's hot tier", Number(micros[1]) + " us"});

    const Strings files = NewSources("saxpy", 100);
    Fetch(replica, files);
    Row({"100 from the hot tier, with archctl",
         Number(Median({Fetch(replica, files), Fetch(replica, files), Fetch(replica, files)})) +
             " ms"});
    const Line far(minio_.port(), Millis(20));
    for (const auto& [port, where] :
         {std::pair(minio_.port(), "on loopback"), {far.port(), "20 ms away"}}) {
      const auto ms = Race(3, {[&, port = port] { return Fetch(Start(1, Shared(port)), files); }});
      Row({Format("100 from a bucket {}, on an empty disk", where), Number(ms[0]) + " ms"});
    }
    NewNodes(replica, files);
    daemons_.clear();
  }

 private:
  // Each has a TLS connection of its own, and asks for all the files at once.
  void NewNodes(const Daemon& replica, const Strings& files) {
    constexpr int kNodes = 1000;
    const Endpoint endpoint = EndpointOf(replica.Token("fleet", "read"));
    ResolveRequest request{{FileSet()}};
    for (const std::string& file : files)
      request.actions.push_back({.name = std::string(NameOf(file)),
                                 .main = Digest::Of(ReadFile(file)),
                                 .spec = {Target{90}}});
    const auto cpu_ms = [&] {
      const std::string status = ReadFile(Format("/proc/{}/stat", replica.pid()));
      const auto fields = Split(status, " ");
      return 10.0 * static_cast<double>(ParseNumber(fields.at(13)).value_or(0) +
                                        ParseNumber(fields.at(14)).value_or(0));
    };
    const uint64_t hits = replica.Count("hits");
    const double before = cpu_ms();
    size_t bytes = 0;
    for (int node = 0; node < kNodes; ++node)
      bytes = Join(Wire(endpoint).Call(request).replies, "").size();
    const double spent = cpu_ms() - before;
    if (replica.Count("hits") - hits != kNodes * files.size())
      Fail(Code::kInternal, "a node missed");
    Row({Format("the replica's CPU for a new node: TLS, 100 hits, {}", FormatSize(bytes)),
         Number(spent / kNodes) + " ms"});
  }

  Strings Shared(uint16_t port) const {
    return {"--s3", MinioServer::Url(port), "--redis", redis_.url()};
  }

  Daemon& Start(unsigned jobs, Strings flags, const Strings& wrapper = {}) {
    Append(flags, {"--jobs", std::to_string(jobs), "--listen", "127.0.0.1:0"});
    Daemon& daemon = daemons_.emplace_back(Path(Format("daemon-{}", ++made_)), flags,
                                           MinioServer::Credentials(), wrapper);
    daemon.Stats();
    return daemon;
  }

  Strings NewSources(const char* name, size_t count) {
    Strings files;
    while (files.size() < count) {
      ++made_;
      files.push_back(
          Write(Format("k{}.cu", made_),
                ReplaceAll(ReadFile(KernelPath(name)), "SALT 0", Format("SALT {}", made_))));
    }
    return files;
  }

  double Fetch(const Daemon& daemon, const Strings& files) {
    for (const Daemon& other : daemons_) other.Settle();
    NewNode();
    Strings command = {Program("bin/archctl"), "build", "--arch", "sm_90"};
    Append(command, files);
    return MillisOf([&] { MustRun(command, {"ARCHD_SERVER=" + daemon.address()}); });
  }

  MinioServer minio_{Path("minio")};
  RedisServer redis_;
  std::deque<Daemon> daemons_;
  size_t made_ = 0;
};

}  // namespace

void BenchReplicas() {
  Farm farm;
  farm.Hits();
  farm.Batches();
}

}  // namespace archd::impl::test
