// The daemon's parts on a real disk and a real bucket, for what no client can ask for.
#include "common/model/record.h"
#include "server/farm/objects.h"
#include "server/resolve/purges.h"
#include "server/store/crash_guard.h"
#include "tests/fault/farm.h"

namespace archd::impl::test {
namespace {

const StoreKey kKey{"team", EntryKind::kVariants, Digest::Of("variant")};

std::string RecordOf(std::string_view body) {
  return SealRecord(kKey.digest, 0, body, Packing::kPlain);
}

// It learns of other replicas' changes only when its admin log is synced.
struct Parts {
  explicit Parts(const std::string& path, const std::string& url = "")
      : folder(path),
        bucket(url.empty() ? nullptr : std::make_unique<Bucket>(url)),
        admin_log(bucket ? std::make_unique<AdminLog>(*bucket, folder) : nullptr) {}

  uint64_t Epoch(const std::string& name_space) const { return purges.Epoch({}, {name_space}); }
  void MoveEpoch() { purges.Replace({"team", EntryKind::kVariants, Digest::Of("other")}, "", {}); }
  std::string Served() {
    const std::optional<std::string> record = tiered_store.Fetch(kKey);
    return record ? BodyOf(*record) : "nothing";
  }

  StoreFolder folder;
  std::unique_ptr<Bucket> bucket;
  std::unique_ptr<AdminLog> admin_log;
  Tokens tokens{folder, admin_log.get()};
  Store store{folder.cache(), 1 << 30, [](const std::string& /*name_space*/) { return 0; }};
  TieredStore tiered_store{store, bucket.get()};
  Scheduler scheduler{{}};
  PchPolicy headers{folder.memo(), 0, scheduler, nullptr};
  Purges purges{folder, tiered_store, headers, tokens, admin_log.get()};
};

using StoreParts = WithBucket;

TEST_F(StoreParts, AMovedEpochIsTheNamespacesOwnAndOutlivesARestart) {
  for (const std::string& url : {std::string(), minio.url()}) {
    const std::string path = Path(url.empty() ? "alone" : "replica");
    std::optional<Parts> parts(std::in_place, path, url);
    parts->tiered_store.Put(kKey, RecordOf("kept"), {});
    const uint64_t before = parts->Epoch("team");
    const uint64_t other = parts->Epoch("other");
    parts->MoveEpoch();
    const uint64_t after = parts->Epoch("team");
    EXPECT_NE(after, before);
    parts.emplace(path, url);
    EXPECT_EQ(parts->Epoch("team"), after);
    EXPECT_EQ(parts->Epoch("other"), other);
    EXPECT_EQ(parts->Served(), "kept");
    if (url.empty()) continue;
    EXPECT_EQ(Parts(Path("new"), url).Epoch("team"), after);
  }
}

TEST_F(StoreParts, AnEpochFromBeforeJoiningAFarmDoesNotComeBack) {
  const uint64_t before = Parts(Path("store")).Epoch("team");
  Parts(Path("store"), minio.url()).MoveEpoch();
  EXPECT_NE(Parts(Path("store")).Epoch("team"), before);
}

TEST_F(StoreParts, AReplacedRecordIsServedNowhere) {
  Parts alone(Path("alone"));
  Parts first(Path("first"), minio.url());
  Parts second(Path("second"), minio.url());
  for (Parts* parts : {&alone, &first}) parts->tiered_store.Put(kKey, RecordOf("wrong"), {});
  ASSERT_TRUE(Eventually([&] { return second.Served() == "wrong"; }));
  for (Parts* parts : {&alone, &first}) {
    const uint64_t before = parts->Epoch("team");
    parts->purges.Replace(kKey, RecordOf("right"), {});
    EXPECT_EQ(parts->Served(), "right");
    EXPECT_NE(parts->Epoch("team"), before);
  }
  second.admin_log->Sync();
  EXPECT_NE(second.Served(), "wrong");
  EXPECT_EQ(second.Epoch("team"), first.Epoch("team"));
  EXPECT_TRUE(Eventually([&] { return second.Served() == "right"; }));
  EXPECT_FALSE(second.tiered_store.Adopt(kKey, RecordOf("wrong"), {}));
}

TEST_F(StoreParts, APurgeReadsMetadataOfAnySizeAndOfTheFirstFormat) {
  Parts parts(Path("replica"), minio.url());
  EntryMetadata large{.token = "runner"};
  for (int i = 0; i < 1000; ++i) large.publishers.push_back({"team", std::to_string(i)});
  parts.bucket->Put(ObjectName(kKey), ObjectHead(kKey, large) + RecordOf("derived"));
  parts.purges.Purge(parts.tokens.Trusted("owner", Role::kAdmin), {.token = "999"});
  EXPECT_TRUE(Eventually([&] { return Objects("cache/").empty(); }));

  // Such metadata has the number of the last purge, and no ids.
  EXPECT_FALSE(parts.tiered_store.Adopt(kKey, RecordOf("before"), {.token = "999", .purges = 0}));
  EXPECT_TRUE(parts.tiered_store.Adopt(kKey, RecordOf("after"), {.token = "999", .purges = 1}));
}

TEST_F(StoreParts, TheHotTierKeepsWhatComesFromTheBucketUnlessItIsDamaged) {
  Parts writer(Path("writer"), minio.url());
  writer.tiered_store.Put(kKey, RecordOf("shared"), {.token = "runner"});
  ASSERT_TRUE(writer.tiered_store.Share({kKey}));
  Parts reader(Path("reader"), minio.url());
  EXPECT_FALSE(reader.store.Has(kKey));
  EXPECT_EQ(reader.Served(), "shared");
  EXPECT_EQ(reader.store.MetadataOf(kKey).value_or(EntryMetadata()).token, "runner");

  std::string object = writer.bucket->Get(ObjectName(kKey)).value_or("?");
  object.back() ^= 1;
  writer.bucket->Put(ObjectName(kKey), object);
  EXPECT_EQ(reader.Served(), "shared");
  Parts late(Path("late"), minio.url());
  EXPECT_EQ(late.Served(), "nothing");
  EXPECT_EQ(late.tiered_store.damaged(), 1);
}

TEST_F(StoreParts, WorkThatBeganBeforeAPurgeStoresNothingThatItMatches) {
  Parts parts(Path("alone"));
  {
    const TieredStore::WriteScope scope(parts.tiered_store);
    parts.purges.Purge(parts.tokens.Trusted("owner", Role::kAdmin), {.source = "k.cu"});
    parts.tiered_store.Put(kKey, RecordOf("begun before"), {.source = "k.cu"});
  }
  EXPECT_EQ(parts.Served(), "nothing");
  parts.tiered_store.Put(kKey, RecordOf("begun after"), {.source = "k.cu"});
  EXPECT_EQ(parts.Served(), "begun after");
}

// A replica's admin log, and the bodies that it has heard of.
struct FollowedLog {
  FollowedLog(const std::string& path, const std::string& url) : folder(path), bucket(url) {
    log.Follow(AdminLog::Kind::kPurge, [this](const std::vector<AdminLog::Entry>& entries) {
      heard.clear();
      for (const AdminLog::Entry& entry : entries) heard.push_back(entry.body);
    });
  }

  StoreFolder folder;
  Bucket bucket;
  Strings heard;
  AdminLog log{bucket, folder};
};

using AdminLogs = WithBucket;

TEST_F(AdminLogs, EveryReplicaHearsOfEachEntryOfAKindInOneOrder) {
  FollowedLog first(Path("first"), minio.url());
  FollowedLog second(Path("second"), minio.url());
  first.log.Append(AdminLog::Kind::kPurge, "a");
  second.log.Append(AdminLog::Kind::kPurge, "b");
  second.log.Append(AdminLog::Kind::kTokens, "of another kind");
  first.log.Append(AdminLog::Kind::kPurge, "c");
  second.log.Sync();
  EXPECT_THAT(first.heard, ElementsAre("a", "b", "c"));
  EXPECT_EQ(second.heard, first.heard);
  EXPECT_EQ(FollowedLog(Path("new"), minio.url()).heard, first.heard);
}

TEST_F(AdminLogs, TheFirstProposalWinsAndOneThatIsInUseIsNotSwapped) {
  EXPECT_EQ(FollowedLog(Path("first"), minio.url()).log.Agree("secret", "one"), "one");
  EXPECT_EQ(FollowedLog(Path("second"), minio.url()).log.Agree("secret", "two"), "one");
  EXPECT_THROW(FollowedLog(Path("third"), minio.url()).log.Agree("secret", "three", true), Error);
}

using CrashGuardDeathTest = InWorld;

TEST_F(CrashGuardDeathTest, TwoCrashesInARowInsideTheDatabaseEmptyIt) {
  Write("cache/table", "");
  const auto run = [&](bool inside) {
    const CrashGuard guard(Path("crashes"), Path("cache"));
    const auto scope = inside ? std::make_unique<CrashGuard::Scope>() : nullptr;
    abort();
  };
  for (const bool inside : {true, false, true, true}) {
    EXPECT_DEATH(run(inside), "");
    EXPECT_TRUE(IsFolder("cache"));
  }
  EXPECT_DEATH(run(false), "");
  EXPECT_FALSE(IsFolder("cache"));
}

}  // namespace
}  // namespace archd::impl::test
