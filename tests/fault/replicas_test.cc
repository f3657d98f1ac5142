// Replicas on a real MinIO and a real Redis, with each part failing in turn.
#include <set>

#include "client/core/connection.h"
#include "tests/fault/farm.h"
#include "tests/fault/gate.h"
#include "tests/support/launching.h"

namespace archd::impl::test {
namespace {

class Replicas : public WithBucket {
 protected:
  ~Replicas() override {
    gate.Open();
    all.clear();  // While Redis is still there.
  }

  Daemon& Add(Strings flags = {}, bool over_lines = false) {
    Append(flags, {"--redis", Format("redis://:p%2Dw@127.0.0.1:{}/2",
                                     over_lines ? to_redis.port() : redis.port())});
    return AddReplica(std::move(flags), over_lines);
  }

  void StartThree(const Strings& flags = {}) {
    Strings addresses;
    while (all.size() < 3) addresses.push_back(Add(flags, all.size() == 2).tcp_address());
    for (const Daemon& replica : all) replica.Stats();  // Waits for its toolkit.
    const std::string config =
        all[0].Token("fleet", "publish", {"--address", Join(addresses, ",")});
    setenv("ARCHD_CONFIG", &config[config.find('=') + 1], 1);
  }

  uint64_t Sum(const char* counter) const {
    uint64_t sum = 0;
    for (const Daemon& replica : all) sum += replica.Count(counter);
    return sum;
  }
  bool Healthy() const {
    return Eventually(
        [&] { return Sum("s3_up") + Sum("redis_up") == 2 * all.size() && Sum("s3_uploads") == 0; });
  }

  Strings Sources(int first, int count, decltype(ValueKernel)* kernel = ValueKernel) const {
    Strings files;
    for (int value = first; value < first + count; ++value)
      files.push_back(Write(Format("k{}.cu", value),
                            "#include \"zero.h\"\n" + kernel(Format("{} + ZERO", value))));
    Write("zero.h", "#define ZERO 0\n");
    return files;
  }

  // Each file gave the kernel of its own number.
  static ::testing::AssertionResult Right(const Output& output) {
    if (output.status != 0) return ::testing::AssertionFailure() << output;
    for (const Json& file : output.json()) {
      const std::string name = file["variants"][0]["kernels"][0]["name"];
      const std::string source = file["source"];
      if (!source.ends_with(Format("/k{}.cu", Split(name.substr(6), "l>").at(0))))
        return ::testing::AssertionFailure() << source << " gave " << name;
    }
    return ::testing::AssertionSuccess();
  }
  ::testing::AssertionResult Builds(const Strings& files, const Strings& environment = {}) {
    NewNode();
    return Right(Execute(BuildCommand(files), environment));
  }

  // After a fault, work is shared again, and done once.
  void ExpectRecovery() {
    ASSERT_TRUE(Healthy());
    const uint64_t compiles = Sum("compiles");
    const uint64_t taken = Sum("jobs_taken");
    const Strings files = Sources(900, 30);
    for (const Daemon& replica : all) EXPECT_TRUE(Builds(files, At(replica)));
    EXPECT_EQ(Sum("compiles") - compiles, 30);
    EXPECT_GT(Sum("jobs_taken"), taken);
  }

  Strings GatedToolkit() const { return {"--toolkit", ScriptedToolkit("gated", gate.Script())}; }

  RedisServer redis{"p-w"};
  Line to_redis{redis.port()};
  Gate gate{*this};
};

TEST_F(Replicas, ThreeHundredClientsCauseOneCompileOfEachOfFiftyVariants) {
  StartThree();
  const Strings files = Sources(0, 50);
  std::deque<Process> clients;
  for (size_t client = 0; client < 300; ++client) {
    NewNode();
    clients.emplace_back(BuildCommand(files), At(all[client % 3]));
  }
  for (Process& client : clients) EXPECT_TRUE(Right(client.Wait()));
  EXPECT_EQ(Sum("compiles"), 50);
}

TEST_F(Replicas, AnEmptyDiskServesAllAndTheHotTierNeedsNeitherService) {
  StartThree();
  const Strings files = Sources(0, 20);
  ASSERT_TRUE(Builds(files, At(all[0])));
  EXPECT_GT(all[1].Count("jobs_taken") + all[2].Count("jobs_taken"), 0);
  ASSERT_EQ(Launch("-cubin k1.cu", At(all[0])).how(), "miss");
  ASSERT_TRUE(Healthy());

  Daemon& fresh = Add({}, true);
  EXPECT_TRUE(Builds(files, At(fresh)));
  EXPECT_EQ(Launch("-cubin k1.cu", At(fresh)).how(), "shared hit");
  EXPECT_EQ(fresh.Count("compiles"), 0);
  EXPECT_THAT(Ctl({"warm", "--arch", "8.6"}, At(fresh)).out, HasSubstr("20 variants: 20 compiled"));

  // The admin log and the job board are polled, but nothing is asked for each hit.
  ASSERT_TRUE(Healthy());
  const auto entries_asked_for = std::make_shared<std::atomic<int>>();
  to_minio.Tap([=](std::string_view request) { *entries_asked_for += request.contains("cache/"); });
  redis.Ask({"CONFIG", "RESETSTAT"});
  EXPECT_TRUE(Builds(files, At(fresh)));
  EXPECT_EQ(*entries_asked_for, 0);
  EXPECT_THAT(redis.Ask({"INFO", "commandstats"}),
              AllOf(HasSubstr("cmdstat_config"), Not(HasSubstr("cmdstat_get:")),
                    Not(HasSubstr("cmdstat_xadd:"))));

  minio.Kill();
  redis.Kill();
  fresh.Stop();
  fresh.Start();
  const uint64_t compiles = fresh.Count("compiles");
  EXPECT_TRUE(Builds(files, At(fresh)));
  EXPECT_EQ(fresh.Count("compiles"), compiles);
}

TEST_F(Replicas, ALaunchersResultWithNewHeadersIsFoundBehindAnOlderList) {
  StartThree();
  const Strings files = Sources(0, 1);
  for (const char* header : {"one.h", "two.h"}) {
    Write(header, "#define ZERO 0\n");
    Write("zero.h", Format("#include \"{}\"\n", header));
    ASSERT_EQ(Launch("-cubin k0.cu", At(all[0])).how(), "miss");
    ASSERT_TRUE(Healthy());
    EXPECT_EQ(Launch("-cubin k0.cu", At(all[1])).how(), "shared hit") << header;
  }
}

TEST_F(Replicas, ACompileErrorComesBackFromAnotherReplica) {
  StartThree(GatedToolkit());
  Strings files = Sources(0, 1);
  files.push_back(Write("bad.cu", "oops"));
  gate.Close();  // The first source keeps the one core of the replica that is asked.
  Process client(BuildCommand(files), At(all[0]));
  ASSERT_TRUE(Eventually([&] { return Sum("failures") > 0; }));
  gate.Open();
  EXPECT_THAT(client.Wait(), FailsWith(1, AllOf(HasSubstr("bad.cu"), HasSubstr("oops"))));
  EXPECT_EQ(Sum("failures"), 1);
  EXPECT_EQ(all[0].Count("failures"), 0);
}

TEST_F(Replicas, AReplicaIsKilledOrFreezesInMidCompile) {
  StartThree(GatedToolkit());
  int first = 0;
  for (const auto& [signal, asked] :
       {std::pair(SIGKILL, true), {SIGKILL, false}, {SIGSTOP, true}}) {
    const uint64_t before = Sum("misses");
    std::vector<uint64_t> misses;
    for (const Daemon& replica : all) misses.push_back(replica.Count("misses"));
    gate.Close();
    Process client(BuildCommand(Sources(first += 10, 4)));
    ASSERT_TRUE(Eventually([&] { return Sum("misses") > before && Sum("running") == 3; }));
    size_t victim = 0;
    while ((all[victim].Count("misses") > misses[victim]) != asked) ++victim;
    signal == SIGKILL ? all[victim].Kill() : all[victim].Pause();
    gate.Open();
    EXPECT_TRUE(Right(client.Wait())) << signal << asked;
    signal == SIGKILL ? all[victim].Start() : all[victim].Resume();
    for (const Daemon& replica : all) replica.Settle();
    // A new start has another port.
    const std::string addresses =
        all[0].tcp_address() + "," + all[1].tcp_address() + "," + all[2].tcp_address();
    setenv("ARCHD_SERVER", addresses.c_str(), 1);
  }
}

TEST_F(Replicas, RedisIsFlushedFreezesAndStopsInMidBatch) {
  StartThree(GatedToolkit());
  int first = 0;
  const auto during = [&](const std::function<void()>& fault) {
    gate.Close();
    Process client(BuildCommand(Sources(first += 100, 40)), At(all[0]));
    ASSERT_TRUE(Eventually([&] { return Sum("running") == 3; }));
    fault();
    gate.Open();
    EXPECT_TRUE(Right(client.Wait())) << first;
  };
  during([&] { EXPECT_EQ(redis.Ask({"FLUSHALL"}), "OK"); });
  during([&] { redis.Signal(SIGSTOP); });
  redis.Signal(SIGCONT);
  ASSERT_TRUE(Healthy());
  during([&] { redis.Kill(); });
  EXPECT_THAT(Ctl({"stats"}).out, HasSubstr("DOWN"));
  redis.Start();
  ExpectRecovery();
}

TEST_F(Replicas, TheBucketStopsAndGetsWhatItMissed) {
  StartThree();
  for (const Daemon& replica : all) ASSERT_TRUE(Builds(Sources(0, 1), At(replica)));
  minio.Kill();
  const Strings files = Sources(10, 10);
  for (const Daemon& replica : all) EXPECT_TRUE(Builds(files, At(replica)));
  EXPECT_THAT(Ctl({"token", "revoke", "fleet"}, AsOwner(all[0])),
              FailsWith(3, HasSubstr("the bucket")));
  minio.Start();
  ExpectRecovery();
  redis.Ask({"FLUSHALL"});
  Daemon& fresh = Add();
  EXPECT_TRUE(Builds(files, At(fresh)));
  EXPECT_EQ(fresh.Count("compiles"), 0);
}

TEST_F(Replicas, OneIsCutOff) {
  StartThree();
  ASSERT_TRUE(Builds(Sources(0, 1), At(all[2])));
  to_minio.Cut();
  to_redis.Cut();
  const Strings files = Sources(10, 10);
  EXPECT_TRUE(Builds(files, At(all[0])));
  EXPECT_TRUE(Builds(files, At(all[2])));
  const std::string config = all[0].Token(
      "late", "build", {"--address", all[2].tcp_address() + "," + all[1].tcp_address()});
  EXPECT_TRUE(Builds(files, {config}));
  to_minio.Cut(false);
  to_redis.Cut(false);
  ExpectRecovery();
}

TEST_F(Replicas, DamagedAndSwappedObjectsAreMissesAndAreRepaired) {
  StartThree();
  const Strings files = Sources(0, 4);
  ASSERT_TRUE(Builds(files));
  ASSERT_TRUE(Healthy());
  Bucket bucket(minio.url());
  const auto variants = bucket.List("cache/default/v/", "");
  ASSERT_EQ(variants.size(), 4);
  std::string bytes = bucket.Get(variants[0].name).value_or("");
  bucket.Put(variants[1].name, bytes);
  bucket.Put(variants[2].name, "");
  bytes.at(bytes.size() - 9) ^= 1;
  bucket.Put(variants[0].name, bytes);
  bucket.Put(bucket.List("state/ledger/", "").at(0).name, "damaged");
  const std::string outcomes = redis.Ask({"-n", "2", "KEYS", "*done*"});
  for (const std::string_view key : Split(outcomes, "\n"))
    redis.Ask({"-n", "2", "SETRANGE", std::string(key), "100", "forged"});

  const uint64_t compiles = Sum("compiles");
  EXPECT_TRUE(Builds(files, At(Add())));
  ASSERT_TRUE(Healthy());
  EXPECT_GE(all.back().Count("s3_faults"), 3);
  const uint64_t repaired = Sum("compiles");
  EXPECT_LE(repaired - compiles, 3);
  redis.Ask({"FLUSHALL"});
  EXPECT_TRUE(Builds(files, At(Add())));
  EXPECT_EQ(Sum("compiles"), repaired);
  EXPECT_EQ(all.back().Count("s3_faults"), 0);
}

TEST_F(Replicas, TokensAndPurgesReachAllAndOutliveRedis) {
  StartThree();
  const Strings files = Sources(0, 2);
  const std::string guest = all[1].Token("guest", "build");
  for (const Daemon& replica : all) ASSERT_TRUE(Builds(files, {guest, At(replica)[0]}));
  ASSERT_TRUE(Healthy());
  all[2].Stop();
  ASSERT_EQ(Ctl({"purge", "--source", "k0.cu"}, AsOwner(all[0])).status, 0);
  ASSERT_EQ(Ctl({"token", "revoke", "guest"}, AsOwner(all[0])).status, 0);
  all[2].Start();
  const auto refused = [&](const Daemon& replica) {
    return Ctl({"stats"}, {guest, At(replica)[0]}).status == 3;
  };
  EXPECT_TRUE(refused(all[2]));
  EXPECT_TRUE(Eventually([&] { return refused(all[1]); }));
  Bucket bucket(minio.url());
  EXPECT_TRUE(Eventually([&] { return bucket.List("cache/default/v/", "").size() == 1; }));

  const uint64_t compiles = Sum("compiles");
  EXPECT_TRUE(Builds(files, At(all[1])));
  EXPECT_EQ(Sum("compiles"), compiles + 1);
  ASSERT_TRUE(Healthy());
  redis.Ask({"FLUSHALL"});
  EXPECT_TRUE(refused(Add()));
  std::set<uint64_t> epochs;
  for (const Daemon& replica : all) {
    EXPECT_TRUE(Builds(files, At(replica)));
    epochs.insert(
        Decode<Description>(Wire({replica.address()}).Call(DescribeRequest()).replies.at(0)).epoch);
  }
  EXPECT_EQ(Sum("compiles"), compiles + 1);
  EXPECT_EQ(epochs.size(), 1);
}

TEST_F(Replicas, AChangeToTheTokensWhoseAnswerIsLostIsNotMadeAgain) {
  const Daemon& daemon = Add({}, true);
  const std::string address = daemon.tcp_address();
  Line line(std::stoi(address.substr(address.rfind(':') + 1)));
  const std::string config =
      daemon.Token("admin", "admin", {"--address", Format("127.0.0.1:{}", line.port())});
  // The line is cut once the request has arrived, and before there is an answer.
  to_minio.Tap([&](std::string_view request) {
    if (request.starts_with("PUT /farm/state/ledger/")) line.Cut();
  });
  Process client({Program("bin/archctl"), "token", "create", "lost", "--role", "read"}, {config});
  ASSERT_TRUE(
      Eventually([&] { return Ctl({"token", "list"}, AsOwner(daemon)).out.contains("lost"); }));
  to_minio.Tap(nullptr);
  line.HangUp();
  EXPECT_THAT(client.Wait(), FailsWith(3, HasSubstr("may have been made")));
}

TEST_F(Replicas, ASingleHostsClientsGoOnWhenItJoins) {
  std::string config;
  {
    const Daemon alone(Path("replica-0"), {"--listen=127.0.0.1:0"});
    config = alone.Token("old", "build");
  }
  Add();
  EXPECT_TRUE(Builds(Sources(0, 1), {config, At(Add())[0]}));
}

TEST_F(Replicas, OneNameMayHaveSeveralAddresses) {
  const uint16_t port = FreePort();
  for (const char* host : {"127.0.0.2", "127.0.0.3"}) Add({Format("--listen={}:{}", host, port)});
  const Strings environment = {
      all[0].Token("fleet", "build", {"--address", Format("farm.test:{}", port)}),
      "LD_PRELOAD=libnss_wrapper.so", "NSS_WRAPPER_DISABLE_DEEPBIND=1",
      "ASAN_OPTIONS=verify_asan_link_order=0",
      "NSS_WRAPPER_HOSTS=" + Write("hosts", "127.0.0.2 farm.test\n127.0.0.3 farm.test\n")};
  StopPrivateDaemon();
  ASSERT_TRUE(Builds(Sources(0, 1), environment));
  Daemon& asked = all[all[0].Count("misses") != 0 ? 0 : 1];
  asked.Pause();
  EXPECT_TRUE(Builds(Sources(1, 1), environment));
  asked.Resume();
}

TEST_F(Replicas, AWrongCertificateIsNamedWhateverIsTriedLast) {
  const Daemon stranger(Path("stranger"), {"--listen=127.0.0.1:0"});
  const std::string config =
      Add().Token("fleet", "build", {"--address", "127.0.0.1:1," + stranger.tcp_address()});
  for (int turn = 0; turn < 2; ++turn)
    EXPECT_THAT(Ctl({"stats"}, {config}),
                FailsWith(3, HasSubstr("not one that this client trusts")));
}

TEST_F(Replicas, CredentialsComeFromFilesAndMistakesAreNamed) {
  const auto start = [&](Strings flags, const Strings& environment = {}) {
    return ErrorOf(
        [&] { Daemon(Path(Format("try-{}", FreePort())), std::move(flags), environment); });
  };
  const Strings from_file = {
      "AWS_ACCESS_KEY_ID",
      "AWS_PROFILE=ci",
      "AWS_CONFIG_FILE=" + Write("config", "[profile ci]\nregion = eu-west-1\n"),
      "AWS_ENDPOINT_URL=" + Format("http://127.0.0.1:{}", minio.port()),
      "AWS_ENDPOINT_URL_S3",
      "AWS_SHARED_CREDENTIALS_FILE=" + Write("keys",
                                             "\xEF\xBB\xBF[ci]\r\nAWS_Access_Key_Id=tester \r\n  "
                                             "aws_secret_access_key = se/cr+et12\r\n")};
  EXPECT_EQ(start({"--s3", "s3://farm/team/a/"}, from_file), "no error");
  EXPECT_THAT(start({"--s3", minio.url()}, {"AWS_SECRET_ACCESS_KEY=wrong"}),
              HasSubstr("SignatureDoesNotMatch"));
  EXPECT_THAT(start({"--s3", minio.url()}, {"AWS_SECRET_ACCESS_KEY"}),
              HasSubstr("needs credentials"));
  EXPECT_THAT(start({"--s3", minio.url() + "s"}), HasSubstr("NoSuchBucket"));
  EXPECT_THAT(start({"--s3", "farm"}), HasSubstr("--s3 is not"));
  EXPECT_THAT(start({"--redis", redis.url()}), HasSubstr("needs --s3"));
  EXPECT_THAT(start({"--s3", minio.url(), "--redis", ReplaceAll(redis.url(), "p-w", "hush")}),
              AllOf(HasSubstr("WRONGPASS"), Not(HasSubstr("hush"))));
}

}  // namespace
}  // namespace archd::impl::test
