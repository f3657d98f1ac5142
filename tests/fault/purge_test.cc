// What a purge takes with it, and what it leaves alone.
#include <filesystem>

#include "common/model/record.h"
#include "server/farm/admin_log.h"
#include "tests/fault/farm.h"
#include "tests/fault/gate.h"

namespace archd::impl::test {
namespace {

using ::testing::UnorderedElementsAre;

Wire WireTo(const Daemon& daemon, const std::string& config) {
  Endpoint endpoint = EndpointOf(config);
  endpoint.address = daemon.tcp_address();
  return Wire(endpoint);
}

uint64_t Epoch(const Wire& wire) {
  return Decode<Description>(wire.Call(DescribeRequest()).replies.at(0)).epoch;
}

// A package and an action of this name, with a pointer in the list "list".
void Publish(const Wire& wire, const std::string& name, const Strings& derived_from = {}) {
  PublishRequest request{Digest::Of(name),
                         SealRecord(Digest::Of(name), 0, name, Packing::kPlain),
                         {{Digest::Of("list"), name}},
                         name + ".cu"};
  request.actions = {{Digest::Of(name)}};
  for (const std::string& from : derived_from) request.derived_from.push_back(Digest::Of(from));
  EXPECT_EQ(wire.Call(request).status, 0);
}

bool HasPackage(const Wire& wire, const std::string& name) {
  const Wire::Answer answer = wire.Call(LookupRequest{.package = Digest::Of(name)});
  return !Decode<LookupReply>(answer.replies.at(0)).piece.empty();
}

Strings Notes(const Wire& wire) {
  const Wire::Answer answer =
      wire.Call(LookupRequest{.list = Digest::Of("list"), .notes_only = true, .from_bucket = true});
  Strings notes;
  for (const Pointer& one : Decode<LookupReply>(answer.replies.at(0)).pointers)
    notes.push_back(one.note);
  return notes;
}

// secret.cu and broken.cu each have a header of their own, and one that they share with other.cu.
void WriteSources(const World& world) {
  world.Write("shared.h", "#define SHARED 1\n");
  for (const std::string name : {"secret", "broken", "other"}) {
    world.Write(name + ".h", Format("// Only in {}.\n", name));
    world.Write(name + ".cu", Format("#include \"shared.h\"\n#include \"{}.h\"\n{}", name,
                                     name == "broken" ? "oops" : ValueKernel("SHARED")));
  }
}

const Strings kFiles = {"shared.h",  "secret.h", "secret.cu", "broken.h",
                        "broken.cu", "other.h",  "other.cu"};

// Those of kFiles that the daemon's own store has, as it tells a client that has a use for them.
Strings FilesOn(const Daemon& daemon) {
  Strings present;
  for (const std::string& name : kFiles) {
    ResolveRequest request = Wire::Compile("never uploaded");
    const Digest digest = Digest::Of(ReadFile(name));
    request.file_sets[0].files = {{"0/x.h", digest}};
    const Wire::Answer answer = Wire({daemon.address()}).Call(request);
    if (std::ranges::count(Decode<ResolveReply>(answer.replies.at(0)).missing, digest) == 0)
      present.push_back(name);
  }
  return present;
}

using Purging = InWorld;

TEST_F(Purging, ASourceGoesWithTheHeadersThatNoOtherUsesEvenIfItNeverBuilt) {
  const Daemon& daemon = StartDaemon();
  WriteSources(*this);
  for (const char* source : {"secret.cu", "broken.cu", "other.cu"}) Build({source});
  ASSERT_EQ(FilesOn(daemon), kFiles);
  const auto on_disk = [&] {
    return std::ranges::any_of(ListFolder(daemon.store() + "/cache"), [&](const std::string& name) {
      return TryReadFile(daemon.store() + "/cache/" + name).value_or("").contains("in secret");
    });
  };
  ASSERT_TRUE(on_disk());
  for (const char* source : {"secret.cu", "broken.cu"}) Ctl({"purge", "--source", source});
  ASSERT_THAT(FilesOn(daemon), ElementsAre("shared.h", "other.h", "other.cu"));
  EXPECT_TRUE(Eventually([&] { return !on_disk(); }));
  EXPECT_THAT(Ctl({"warm", "--arch", "8.6"}).out, HasSubstr("1 compiled"));
}

TEST_F(Purging, ACompileThatWasUnderWayIsNotStored) {
  const Gate gate(*this);
  const Daemon& daemon = StartDaemon({"--toolkit", ScriptedToolkit("toolkit", gate.Script())});
  WriteSources(*this);
  gate.Close();
  Process client(BuildCommand({"secret.cu"}));
  // The job has read its files once its worker has a child.
  ASSERT_TRUE(Eventually([&] {
    return daemon.Count("running") == 1 &&
           std::ranges::any_of(ChildrenOf(ChildrenOf(daemon.pid()).at(0)),
                               [](pid_t worker) { return !ChildrenOf(worker).empty(); });
  }));
  ASSERT_EQ(Ctl({"purge", "--source", "secret.cu"}).status, 0);
  gate.Open();
  EXPECT_EQ(client.Wait().status, 0);
  EXPECT_EQ(daemon.Count("store_bytes"), 0);
}

TEST_F(Purging, OnlyTheEpochsOfANamespaceAndItsChildrenMove) {
  Daemon& daemon = StartDaemon({"--listen", "127.0.0.1:0"});
  const Strings configs = {daemon.Token("a", "admin", {"--namespace", "a"}),
                           daemon.Token("child", "admin", {"--namespace", "c", "--parent", "a"}),
                           daemon.Token("b", "read", {"--namespace", "b"})};
  std::vector<uint64_t> last(configs.size());
  const auto moved = [&] {
    std::string which;
    for (size_t i = 0; i < configs.size(); ++i) {
      const Wire wire = WireTo(daemon, configs[i]);
      const uint64_t epoch = Epoch(wire);
      EXPECT_EQ(Decode<ResolveReply>(wire.Call(ResolveRequest()).replies.back()).epoch, epoch);
      EXPECT_EQ(Decode<LookupReply>(wire.Call(LookupRequest()).replies.at(0)).epoch, epoch);
      if (std::exchange(last[i], epoch) != epoch) which += "acb"[i];
    }
    return which;
  };
  moved();
  WireTo(daemon, configs[0]).Call(PurgeRequest{.source = "k.cu"});
  EXPECT_EQ(moved(), "ac");
  WireTo(daemon, configs[1]).Call(PurgeRequest{.source = "k.cu"});
  EXPECT_EQ(moved(), "c");
  daemon.Kill();
  daemon.Start();
  EXPECT_EQ(moved(), "");
  Ctl({"purge", "--source", "k.cu"});
  EXPECT_EQ(moved(), "acb");
}

TEST_F(Purging, ATokenTakesWhatWasDerivedFromItsPackagesAlsoInAChild) {
  const Daemon& daemon = StartDaemon({"--listen", "127.0.0.1:0"});
  const auto wire = [&](const char* name, const char* role, const Strings& flags) {
    return WireTo(daemon, daemon.Token(name, role, flags));
  };
  const Wire leaked = wire("leaked", "publish", {"--namespace", "team"});
  const Wire admin = wire("admin", "admin", {"--namespace", "team"});
  const Wire fork = wire("fork", "publish", {"--namespace", "pr", "--parent", "team"});
  Publish(leaked, "stage");
  Publish(admin, "object", {"stage"});
  Publish(admin, "innocent");
  Publish(fork, "grandchild", {"innocent", "object"});
  Publish(fork, "orphan", {"never stored"});
  EXPECT_THAT(Notes(fork), UnorderedElementsAre("stage", "object", "innocent", "grandchild"));
  EXPECT_FALSE(HasPackage(fork, "orphan"));

  ASSERT_EQ(admin.Call(PurgeRequest{.token = "leaked"}).status, 0);
  Publish(fork, "late", {"stage"});
  for (const char* name : {"stage", "object", "grandchild", "late"}) {
    EXPECT_FALSE(HasPackage(fork, name)) << name;
    EXPECT_THAT(Notes(fork), Not(::testing::Contains(name)));
  }
  EXPECT_TRUE(HasPackage(fork, "innocent"));
}

class PurgingAFarm : public WithBucket {
 protected:
  // Those of kFiles that are in the bucket.
  Strings FilesInBucket() const {
    const Strings objects = Objects("cache/default/b/");
    Strings present;
    std::ranges::copy_if(kFiles, std::back_inserter(present), [&](const std::string& name) {
      const std::string object = "cache/default/b/" + Hex(Digest::Of(ReadFile(name)).bytes());
      return std::ranges::count(objects, object) != 0;
    });
    return present;
  }
  void ExpectOnlyTheOtherSource() const {
    const Strings expected = {"shared.h", "other.h", "other.cu"};
    EXPECT_TRUE(Eventually([&] {
      return FilesInBucket() == expected && Objects("cache/default/v/").size() == 1 &&
             Objects("cache/default/a/").size() == 1 && Objects("cache/default/f/").size() == 1;
    })) << Join(FilesInBucket(), " ");
  }
};

TEST_F(PurgingAFarm, ASweepThatIsCutShortGoesOnAfterARestart) {
  WriteSources(*this);
  Daemon& elsewhere = AddReplica();
  Build({"other.cu"}, AsOwner(elsewhere));
  Build({"secret.cu"}, AsOwner(elsewhere));
  ASSERT_TRUE(Uploaded(elsewhere));
  elsewhere.Stop();
  Daemon& replica = AddReplica({}, true);
  to_minio.Tap([&](std::string_view request) {
    if (request.contains("prefix=cache")) to_minio.Cut();
  });
  ASSERT_EQ(Ctl({"purge", "--source", "secret.cu"}, AsOwner(replica)).status, 0);
  replica.Kill();
  ASSERT_THAT(FilesInBucket(), ::testing::Contains("secret.cu"));
  to_minio.Tap(nullptr);
  to_minio.Cut(false);
  replica.Start();
  ExpectOnlyTheOtherSource();
}

TEST_F(PurgingAFarm, WhatAReplicaUploadsBeforeItLearnsOfAPurgeGoesToo) {
  WriteSources(*this);
  const Daemon& first = AddReplica();
  const Daemon& late = AddReplica();
  Build({"secret.cu"}, AsOwner(late));
  Build({"broken.cu"}, AsOwner(late));
  ASSERT_TRUE(Uploaded(late));
  late.Pause();
  // Its uploads are held back, and land after the first replica's sweep.
  Bucket bucket(minio.url());
  std::map<std::string, std::string> uploads;
  for (const std::string& name : Objects("cache/")) {
    uploads[name] = bucket.Get(name).value_or("");
    bucket.Delete(name);
  }
  Build({"other.cu"}, AsOwner(first));
  for (const char* source : {"secret.cu", "broken.cu"})
    EXPECT_EQ(Ctl({"purge", "--source", source}, AsOwner(first)).status, 0);
  EXPECT_TRUE(Eventually([&] { return first.log().contains("bucket swept"); }));
  for (const auto& [name, bytes] : uploads) bucket.Put(name, bytes);
  EXPECT_EQ(FilesInBucket(), kFiles);
  late.Resume();
  ExpectOnlyTheOtherSource();
  EXPECT_THAT(FilesOn(late), ::testing::IsSubsetOf({"shared.h"}));
}

TEST_F(PurgingAFarm, TwoPurgesWithOneNumberBothHold) {
  const Daemon& replica = AddReplica();
  const Wire wire({replica.address()});
  ASSERT_EQ(wire.Call(PurgeRequest{.source = "first.cu"}).status, 0);
  Publish(wire, "first");
  Publish(wire, "second");
  ASSERT_TRUE(Uploaded(replica));
  // As a replica writes it that listed the admin log at the same moment.
  const uint64_t before = Epoch(wire);
  const AdminLog::Entry entry{"000000000001-0123456789abcdef", 1, AdminLog::Kind::kPurge,
                              Encode(PurgeRequest{.source = "second.cu"})};
  Bucket(minio.url())
      .Put("state/ledger/" + entry.name,
           SealRecord(Digest::Of(entry.name), 0, Encode(entry), Packing::kPlain));
  ASSERT_TRUE(Eventually([&] { return Epoch(wire) != before; }));
  for (const Wire& one : {wire, Wire({AddReplica().address()})}) {
    EXPECT_TRUE(HasPackage(one, "first"));
    EXPECT_FALSE(HasPackage(one, "second"));
  }
}

TEST_F(PurgingAFarm, PublishersAreInheritedThroughTheBucketAndOtherEpochsStay) {
  const Daemon& first = AddReplica();
  const Daemon& second = AddReplica();
  const Wire leaked = WireTo(first, first.Token("leaked", "publish", {"--namespace", "team"}));
  const std::string runner = first.Token("runner", "publish", {"--namespace", "team"});
  Publish(leaked, "stage");
  ASSERT_TRUE(Uploaded(first));
  const Wire on_second = WireTo(second, runner);
  Publish(on_second, "object", {"stage"});
  Publish(on_second, "innocent");
  ASSERT_TRUE(Uploaded(second));
  ASSERT_TRUE(HasPackage(WireTo(first, runner), "object"));

  const uint64_t before = Epoch(on_second);
  const uint64_t bystander = Epoch(Wire({second.address()}));
  ASSERT_EQ(
      Wire({first.address()}).Call(PurgeRequest{.name_space = "team", .token = "leaked"}).status,
      0);
  ASSERT_TRUE(Eventually([&] { return Epoch(on_second) != before; }));
  EXPECT_EQ(Epoch(Wire({second.address()})), bystander);
  AddReplica();
  for (const Daemon& replica : all) {
    const Wire wire = WireTo(replica, runner);
    EXPECT_EQ(Epoch(wire), Epoch(on_second));
    EXPECT_FALSE(HasPackage(wire, "object"));
    EXPECT_TRUE(HasPackage(wire, "innocent"));
    EXPECT_THAT(Notes(wire), ::testing::IsSubsetOf({"innocent"}));
  }
}

}  // namespace
}  // namespace archd::impl::test
