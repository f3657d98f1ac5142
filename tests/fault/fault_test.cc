// Races, kills, outages and load. All of it stays on loopback, bounded in count and time.
#include <atomic>
#include <csignal>
#include <random>
#include <thread>

#include "client/core/batch.h"
#include "common/base/locations.h"
#include "common/base/socket.h"
#include "tests/fault/gate.h"
#include "tests/support/wire.h"

namespace archd::impl::test {
namespace {

class Faults : public InWorld {
 protected:
  // With the gate closed.
  Daemon& StartGated(Strings flags = {}) {
    Write("k.cu", "#include <toolkit.h>\n" + ValueKernel("N"));
    Append(flags,
           {"--toolkit", ScriptedToolkit("toolkit", gate.Script()), "--precompiled-size", "0"});
    gate.Close();
    return StartDaemon(flags);
  }
  static std::deque<Process> Ask(size_t count, const Strings& arguments) {
    std::deque<Process> clients;
    for (size_t i = 0; i < count; ++i) clients.emplace_back(BuildCommand(arguments));
    return clients;
  }
  // The first process of the running job, once that has started its assembler.
  static pid_t Compiler(const Daemon& daemon) {
    pid_t job = 0;
    const auto assembling = [&] {
      for (const pid_t child : ChildrenOf(ChildrenOf(daemon.pid()).at(0)))
        job = ChildrenOf(child).empty() ? job : child;
      return job != 0;
    };
    if (!Eventually([&] { return daemon.Count("running") > 0 && assembling(); }))
      Fail(Code::kInternal, "no job runs");
    return job;
  }
  // Lets the compiles end, once this many requests in all have waited for one.
  void OpenAfter(const Daemon& daemon, uint64_t misses) const {
    EXPECT_TRUE(Eventually([&] { return daemon.Count("misses") >= misses; }));
    gate.Open();
  }

  Gate gate{*this};
};

TEST_F(Faults, SixteenClientsCauseOneCompile) {
  const Daemon& daemon = StartGated();
  std::deque<Process> clients = Ask(16, {"k.cu", "-DN=1"});
  OpenAfter(daemon, 16);
  for (Process& client : clients) EXPECT_EQ(ReadBuild(client.Wait()).kernels(), "value<1>");
  EXPECT_EQ(daemon.Count("compiles"), 1);

  ScriptedToolkit(
      "toolkit",
      gate.Script() + "; printf '\\177ELF half' > tmp/code.cubin; echo 'ptxas gave up'; exit 1");
  gate.Close();
  clients = Ask(16, {"k.cu", "-DN=2"});
  OpenAfter(daemon, 32);
  for (Process& client : clients)
    EXPECT_THAT(client.Wait(), FailsWith(1, HasSubstr("ptxas gave up")));
  EXPECT_EQ(daemon.Count("failures"), 1);
  ScriptedToolkit("toolkit", "printf '\\177ELF half' > tmp/code.cubin; exit 0");
  EXPECT_THAT(Build({"k.cu", "-DN=2"}).output.err, HasSubstr("truncated"));
  EXPECT_EQ(daemon.Count("compiles"), 1);
  EXPECT_EQ(Ctl({"cache", "--json"}).json()["entries"], 1);
}

TEST_F(Faults, TheFirstClientTheCompilerOrTheAgentIsKilled) {
  const Daemon& daemon = StartGated();
  const std::vector<std::function<void(Process&)>> kills = {
      [](Process& first) { first.Signal(SIGKILL); },
      [&](Process& /*first*/) { kill(Compiler(daemon), SIGKILL); },
      [&](Process& /*first*/) { kill(ChildrenOf(daemon.pid()).at(0), SIGKILL); },
      [&](Process& /*first*/) { kill(ChildrenOf(Compiler(daemon)).at(0), SIGKILL); },
      [](Process& /*first*/) {
        kill(PeerProcess(ConnectSocket(SocketPrefix() + "agent.sock")), SIGKILL);
      }};
  for (size_t n = 0; n < kills.size(); ++n) {
    const Strings arguments = {"k.cu", Format("-DN={}", n)};
    const uint64_t misses = daemon.Count("misses");
    gate.Close();
    Process first(BuildCommand(arguments));
    Compiler(daemon);
    std::deque<Process> others = Ask(3, arguments);
    ASSERT_TRUE(Eventually([&] { return daemon.Count("misses") >= misses + 4; }));
    kills[n](first);
    gate.Open();
    for (Process& client : others)
      EXPECT_EQ(ReadBuild(client.Wait()).kernels(), Format("value<{}>", n));
    daemon.Settle();
  }
  EXPECT_EQ(daemon.Count("compiles"), kills.size());
}

TEST_F(Faults, TheDaemonIsKilledAndComesBack) {
  Daemon& daemon = StartGated();
  std::deque<Process> clients = Ask(3, {"k.cu", "-DN=1"});
  const pid_t compiler = Compiler(daemon);
  daemon.Kill();
  daemon.Start();
  // The gate is still closed, so it cannot have ended by itself.
  EXPECT_TRUE(Eventually([&] {
    return !TryReadFile(Format("/proc/{}/cmdline", compiler)).value_or("").contains("archd");
  }));
  gate.Open();
  for (Process& client : clients) EXPECT_EQ(ReadBuild(client.Wait()).kernels(), "value<1>");
}

TEST_F(Faults, HitsFlowPastAQueueAndLeavingDropsIt) {
  const Daemon& daemon = StartGated({"--jobs", "2"});
  gate.Open();
  Build({"k.cu", "-DN=0"});
  gate.Close();
  Strings arguments = {"-DN=1"};
  for (int i = 0; i < 50; ++i) arguments.push_back(Write(Format("k{}.cu", i), ReadFile("k.cu")));
  Process batch(BuildCommand(arguments));
  ASSERT_TRUE(
      Eventually([&] { return daemon.Count("queued") == 48 && daemon.Count("running") == 2; }));
  NewNode();
  EXPECT_EQ(Build({"k.cu", "-DN=0"}).origin(), "server");
  const Json stats = daemon.Stats();
  EXPECT_EQ(stats["running"], 2);
  EXPECT_EQ(stats["queued"], 48);
  batch.Signal(SIGKILL);
  EXPECT_TRUE(Eventually([&] { return daemon.Count("queued") == 0; }));
  gate.Open();
  daemon.Settle();
  EXPECT_EQ(daemon.Count("compiles"), 3);
}

TEST_F(Faults, AKillIsNotACompileError) {
  StartGated();
  ScriptedToolkit("toolkit", "exit 137");
  EXPECT_THAT(Build({"k.cu", "-DN=1"}).output, FailsWith(3, HasSubstr("killed or crashed")));
}

TEST_F(Faults, WithTheDaemonDownOrStoppedCachedKernelsLoadAndTheRestNameTheAddress) {
  Daemon& daemon = StartDaemon();
  Write("k.cu", ValueKernel("N"));
  Build({"k.cu", "-DN=1"});
  const auto expect_outage = [&] {
    EXPECT_EQ(Build({"k.cu", "-DN=1"}).origin(), "local");
    EXPECT_THAT(Build({"k.cu", "-DN=2"}, {"ARCHD_PATIENCE=1"}).output,
                FailsWith(3, HasSubstr(daemon.address())));
    EXPECT_THAT(Build({"k.cu", "-DN=2"}, {"ARCHD_TIMEOUT=1"}).output,
                FailsWith(3, HasSubstr(daemon.address())));
  };
  daemon.Pause();
  expect_outage();
  daemon.Resume();
  daemon.Stop();
  expect_outage();
  const Strings fallback = {"ARCHD_PATIENCE=1", "ARCHD_FALLBACK=1"};
  EXPECT_EQ(Build({"k.cu", "-DN=3"}, fallback).origin(), "compiled");
  EXPECT_EQ(Build({"k.cu", "-DN=3"}, fallback).origin(), "local");
}

TEST_F(Faults, SigtermDrains) {
  Daemon& daemon = StartGated();
  Process client(BuildCommand({"k.cu", "-DN=1"}), {"ARCHD_PATIENCE=0"});
  Compiler(daemon);
  kill(daemon.pid(), SIGTERM);
  ASSERT_TRUE(Eventually([&] { return daemon.log().contains("draining"); }));
  gate.Open();
  EXPECT_EQ(ReadBuild(client.Wait()).kernels(), "value<1>");
  daemon.Stop();
  daemon.Start();
  NewNode();
  EXPECT_EQ(Build({"k.cu", "-DN=1"}).origin(), "server");
}

TEST_F(Faults, AStoreSmallerThanOneResultStillServes) {
  const Daemon& daemon = StartDaemon({"--max-size", "1"});
  Write("k.cu", "#include \"n.h\"\n" + ValueKernel("N + M"));
  Write("n.h", "#define M 10\n");
  for (int n = 0; n < 3; ++n)
    EXPECT_EQ(Build({"k.cu", Format("-DN={}", n)}).kernels(), Format("value<1{}>", n));
  EXPECT_TRUE(Eventually([&] { return daemon.Count("store_bytes") == 0; }));
}

TEST_F(Faults, EveryReplyIsRightThroughSeededKills) {
  Daemon& daemon = StartDaemon({"--listen", "127.0.0.1:0", "--max-size", "60K"});
  const std::string token = daemon.Token("survivor", "read");
  const auto config =
      std::make_shared<const Config>(Config::Load({{"cache_size", "1"}, {"patience", "60"}}));
  const std::string text = ValueKernel("N");
  std::atomic<int> answers = 0;
  std::vector<std::jthread> clients(3);
  for (size_t seed = 0; seed < clients.size(); ++seed) {
    clients[seed] = std::jthread([&, seed](const std::stop_token& stop) {
      for (std::minstd_rand random(seed + 1); !stop.stop_requested(); ++answers) {
        const uint64_t n = random() % (random() % 4 == 0 ? 400 : 10);
        const Batch batch(
            config, {{.text = text, .options = {Format("-DN={}", n)}, .spec = {Target{90}}}}, {});
        std::string answer;
        const std::string error =
            ErrorOf([&] { answer = batch.Get(0)->result.kernels.at(0).signature; });
        ASSERT_EQ(answer, Format("void value<{}l>()", n)) << error;
      }
    });
  }
  std::minstd_rand random(1);
  for (uint64_t kills = Scale("TEST_KILLS", 10); kills > 0; --kills) {
    // Mostly while it serves, and sometimes while it starts.
    const int before = answers;
    if (random() % 4 != 0) {
      ASSERT_TRUE(Eventually([&] { return answers > before; }));
    }
    std::this_thread::sleep_for(Millis(random() % 300));
    daemon.Kill();
    daemon.Start();
  }
  clients.clear();
  EXPECT_EQ(Ctl({"stats"}, {token, "ARCHD_SERVER=" + daemon.tcp_address()}).status, 0);
}

TEST_F(Faults, AThousandClientsGetNoErrorAndMemoryStaysFlat) {
  RaiseFileLimit();
  const Daemon& daemon = StartDaemon({"--listen", "127.0.0.1:0"});
  const Endpoint endpoint = EndpointOf(daemon.Token("fleet", "build"));
  const std::string text = ValueKernel("1");
  const ResolveRequest request = Wire::Compile(text);
  std::vector<Wire> wires;
  while (wires.size() < 1000) wires.emplace_back(endpoint);
  std::atomic<uint64_t> errors = 0;
  const auto run = [&](size_t clients, uint64_t requests) {
    std::vector<std::jthread> threads(clients);
    for (size_t i = 0; i < clients; ++i) {
      threads[i] = std::jthread([&, i] {
        for (uint64_t n = 0; n < requests / clients; ++n) {
          const Wire::Answer answer = wires[i].Call(request);
          const Outcome outcome = answer.status != 0
                                      ? Outcome()
                                      : Decode<ResolveReply>(answer.replies.back()).outcomes.at(0);
          if (outcome.record.empty() && ++errors < 5)
            ADD_FAILURE() << answer.message << outcome.failure.message;
        }
      });
    }
  };
  wires[0].Call(PutBlobsRequest{{{Digest::Of(text), text}}});
  run(1000, 5000);
  EXPECT_EQ(daemon.Count("compiles"), 1);
  const uint64_t requests = Scale("TEST_REQUESTS", 20'000);
  run(16, requests / 10);
  const uint64_t before = daemon.Count("resident_bytes");
  run(16, requests);
  EXPECT_EQ(errors, 0);
  RecordProperty("resident_bytes", Format("{} then {}", before, daemon.Count("resident_bytes")));
#ifndef __SANITIZE_ADDRESS__  // Its quarantine holds freed memory.
  EXPECT_LT(daemon.Count("resident_bytes"), before + (16 << 20));
#endif
}

TEST_F(Faults, TenThousandWaitersHoldNoThreadAndShareOneImage) {
  constexpr size_t kWaiters = 10'000;
  constexpr size_t kImageBytes = 5 << 20;
  const std::string toolkit = ScriptedToolkit("toolkit", gate.Script() + R"(
"${0%/*}/real-ptxas" "$@" || exit
[[ $* != *tmp/code.cubin* ]] || cat "${0%/*}/../include/noise" >>tmp/code.cubin
exit)");
  std::string noise(kImageBytes, 0);
  std::ranges::generate(noise, std::mt19937());
  Write("toolkit/include/noise", noise);
  gate.Close();
  const Daemon& daemon = StartDaemon({"--toolkit", toolkit, "--jobs=2"}, {"ARCHD_LOG=info"});
  const auto status = [&](const std::string& name) {
    const std::string text = ReadFile(Format("/proc/{}/status", daemon.pid()));
    return std::stoull(text.substr(text.find(name + ":") + name.size() + 1));
  };
  const std::string text = "#include <toolkit.h>\n" + ValueKernel("1");
  std::vector<Wire> wires;
  while (wires.size() < 50) wires.emplace_back(Endpoint{daemon.address()}, true);
  wires[0].Call(PutBlobsRequest{{{Digest::Of(text), text}}});
  std::vector<std::move_only_function<Wire::Answer()>> calls;
  const auto start = [&](size_t count) {
    for (size_t i = 0; i < count; ++i)
      calls.push_back(
          wires[i % wires.size()].Start(ResolveRequest::kMethod, Encode(Wire::Compile(text))));
  };

  start(kWaiters);
  ASSERT_TRUE(Eventually([&] { return daemon.Count("misses") == kWaiters; }));
  const uint64_t threads = status("Threads");
  gate.Open();
  ASSERT_TRUE(Eventually([&] { return daemon.Count("compiles") == 1; }));
  start(200);  // Hits share it too.
  ASSERT_TRUE(Eventually([&] { return daemon.Count("hits") == 200; }));
  for (size_t i = 0; i < Scale("TEST_READERS", 20); ++i) {
    const Wire::Answer answer = calls[i]();
    ASSERT_EQ(answer.status, 0) << answer.message;
    ASSERT_GT(Decode<ResolveReply>(answer.replies.back()).outcomes.at(0).record.size(),
              kImageBytes);
  }
  RecordProperty("daemon", Format("{} threads, {} KiB at most", threads, status("VmHWM")));
  EXPECT_LT(threads, 100);
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
  EXPECT_LT(status("VmHWM"), 500'000'000 / 1024);
#endif
}

// These mount a small file system, which needs root or user namespaces.
class FullDisk : public InWorld {
 protected:
  static Strings OnSmallDisk(const std::string& folder, const char* size) {
    return {"unshare",
            "-rm",
            "bash",
            "-c",
            R"(mount -t tmpfs -o "size=$1" none "$0" && shift && exec "$@")",
            folder,
            size};
  }
};

TEST_F(FullDisk, AFullStoreCostsRecompilesAndHealsWhenThereIsRoom) {
  const Daemon& daemon =
      StartDaemon({"--listen", "127.0.0.1:0"}, {}, OnSmallDisk(Path("daemon-0/store"), "8m"));
  const Strings client = {daemon.Token("ci", "build"), "ARCHD_SERVER"};
  daemon.Stats();
  const std::string filler = Format("/proc/{}/root{}/filler", daemon.pid(), daemon.store());
  EXPECT_THAT(ErrorOf([&] { WriteFile(filler, std::string(9 << 20, 'x')); }),
              HasSubstr("No space left"));
  const auto get = [&](int n) {
    NewNode();
    Write("k.cu", ValueKernel(std::to_string(n)));
    const Built built = Build({"k.cu"}, client);
    EXPECT_EQ(built.kernels(), Format("value<{}>", n));
    return built.origin();
  };
  for (int n = 0; n < 8; ++n) get(n);
  EXPECT_GT(daemon.Count("store_faults"), 0);
  EXPECT_THAT(Ctl({"token", "create", "late", "--role", "read"}),
              FailsWith(3, HasSubstr("No space left")));
  RemoveTree(filler);
  EXPECT_TRUE(Eventually([&] { return get(100) == "server"; }));
}

TEST_F(FullDisk, AFullOrReadOnlyLocalCache) {
  StartDaemon().Stats();
  Write("k.cu", "__device__ int table[9999] = {1};\n" + ValueKernel("1"));
  MakeFolders(GetEnv("ARCHD_CACHE_DIR"));
  for (const char* options : {"4k", "1m,ro"}) {
    Strings command = OnSmallDisk(GetEnv("ARCHD_CACHE_DIR"), options);
    Append(command, BuildCommand({"k.cu"}));
    EXPECT_EQ(ReadBuild(Execute(command)).kernels(), "value<1>") << options;
  }
}

}  // namespace
}  // namespace archd::impl::test
