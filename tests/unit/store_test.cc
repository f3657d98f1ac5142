#include "server/store/store.h"

#include <sys/resource.h>

#include <filesystem>
#include <random>

#include "client/core/local_cache.h"
#include "common/model/record.h"
#include "server/store/state.h"
#include "tests/support/fixture.h"

namespace archd::impl::test {
namespace {

class Storing : public InWorld {
 protected:
  void Open(uint64_t max_bytes = 1 << 30) {
    store.reset();
    store.emplace(Path("db"), max_bytes,
                  [](const std::string& name_space) { return name_space == "pr" ? 50'000 : 0; });
  }
  static StoreKey Key(int number, const std::string& name_space = "default") {
    return {name_space, EntryKind::kVariants, Digest::Of(std::to_string(number))};
  }
  static std::string Body(int number, size_t size = 10'000) {
    std::string body(size, '\0');
    std::generate(body.begin(), body.end(), std::minstd_rand(number + 1));
    return body;
  }
  void Put(int number, const std::string& name_space = "default", const Strings& keeps = {},
           size_t size = 10'000) {
    store->Put(Key(number, name_space),
               SealRecord(Key(number).digest, 0, Body(number, size), Packing::kPlain),
               {.keeps = keeps});
    // Uses are ordered by their millisecond.
    for (const uint64_t then = UnixMillis(); UnixMillis() == then;) std::this_thread::yield();
  }
  uint64_t DiskBytes() const {
    uint64_t bytes = 0;
    for (const std::string& name : ListFolder(Path("db")))
      bytes += FileStamp::Of(Path("db/" + name)).value_or(FileStamp()).size;
    return bytes;
  }

  std::optional<Store> store;
};

TEST_F(Storing, EvictsWhatWasLeastRecentlyUsed) {
  Open(100'000);
  Put(0);
  Put(1, "default", {Key(0).Bytes()});
  for (int i = 2; i < 9; ++i) Put(i);
  EXPECT_TRUE(store->Get(Key(1)));
  Open(100'000);  // Uses survive a restart.
  for (int i = 9; i < 13; ++i) Put(i);
  store->Maintain();
  EXPECT_LE(store->bytes(), 100'000);
  for (const int kept : {0, 1, 12}) EXPECT_TRUE(store->Get(Key(kept))) << kept;
  for (const int evicted : {2, 3, 4}) EXPECT_FALSE(store->Has(Key(evicted))) << evicted;
}

TEST_F(Storing, EvictionGivesTheDiskBack) {
  constexpr uint64_t kLimit = 8 << 20;
  Open(kLimit);
  for (int i = 0; i < 100; ++i) Put(i, "default", {}, 1 << 20);
  Put(100, "default", {}, 1 << 20);
  store->Maintain();
  EXPECT_TRUE(Eventually([&] { return DiskBytes() < kLimit * 3 / 2; })) << DiskBytes();
}

TEST_F(Storing, ANamespaceOverItsQuotaEvictsOnlyItsOwn) {
  Open();
  Put(0);
  for (int i = 0; i < 20; ++i) Put(i, "pr");
  store->Maintain();
  EXPECT_TRUE(store->Get(Key(0)));
  EXPECT_TRUE(store->Get(Key(19, "pr")));
  EXPECT_LE(store->bytes(), 50'000 + 11'000);
}

TEST_F(Storing, ARecordUnderAnotherKeyIsNoticedCountedAndRemoved) {
  Open();
  store->Put(Key(1), SealRecord(Key(2).digest, 0, "other", Packing::kPlain), {});
  EXPECT_FALSE(store->Get(Key(1)));
  EXPECT_EQ(store->faults(), 1);
  EXPECT_FALSE(store->Has(Key(1)));
  EXPECT_EQ(store->bytes(), 0);
}

TEST_F(Storing, DamageToAnyFileCostsEntriesAndNothingElse) {
  for (unsigned seed = 0; seed < Scale("TEST_SEEDS", 4) * 6; ++seed) {
    std::minstd_rand random(seed + 1);
    for (int round = 0; round < 2;
         ++round) {  // Reopening moves the first round into tables and blob files.
      Open();
      for (int i = 0; i < 5; ++i) Put(round * 5 + i);
    }
    store.reset();
    const Strings names = ListFolder(Path("db"));
    const std::string victim = Path("db/" + names[random() % names.size()]);
    std::string bytes = ReadFile(victim);
    if (seed % 4 == 0) bytes.assign(bytes.size(), '\0');
    if (seed % 4 == 1) bytes.resize(bytes.size() / 2);
    if (seed % 4 == 2 && !bytes.empty()) bytes[random() % bytes.size()] ^= 0x10;
    seed % 4 == 3 ? RemoveTree(victim) : WriteFile(victim, bytes);

    Open();
    for (int i = 0; i < 10; ++i) {
      if (const auto record = store->Get(Key(i))) {
        EXPECT_EQ(BodyOf(*record), Body(i)) << victim;
      }
    }
    store->Maintain();
    for (int i = 0; i < 10; ++i) Put(i);
    for (int i = 0; i < 10; ++i) EXPECT_TRUE(store->Get(Key(i))) << victim;
    store.reset();
    RemoveTree(Path("db"));
  }
}

TEST_F(Storing, ALackOfDescriptorsCostsNoEntry) {
  Open();
  Put(0, "default", {}, 1 << 20);  // In a blob file, which is opened at the first read.
  Open();
  rlimit usual{};
  getrlimit(RLIMIT_NOFILE, &usual);
  for (rlim_t spare = 0; spare < 48; ++spare) {
    store.reset();
    const rlimit low{MemoryFile().get() + spare, usual.rlim_max};
    setrlimit(RLIMIT_NOFILE, &low);
    Open();
    store->Get(Key(0));
    setrlimit(RLIMIT_NOFILE, &usual);
    store->Maintain();
    ASSERT_TRUE(store->Get(Key(0))) << spare;
  }
}

TEST_F(Storing, AFailedPurgeIsDoneOnceTheDiskWorks) {
  Open();
  Put(0, "team");
  Put(1);
  store.reset();
  // A file that is a link to itself cannot be opened, and is not missing either.
  std::filesystem::rename("db/CURRENT", "CURRENT");
  std::filesystem::create_symlink("CURRENT", "db/CURRENT");
  Open();
  EXPECT_THAT(ErrorOf([&] { store->Purge("team", [](auto&&...) { return true; }); }),
              HasSubstr("cannot be written"));
  std::filesystem::rename("CURRENT", "db/CURRENT");
  store->Maintain();
  Open();
  EXPECT_FALSE(store->Get(Key(0, "team")));
  EXPECT_TRUE(store->Get(Key(1)));
}

TEST_F(Storing, WhatAPurgeCannotDeleteIsHidden) {
  Open();
  Put(0, "team");
  Put(1);
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit none{0, usual.rlim_max};
  const auto handler = signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &none);
  const std::string error = ErrorOf([&] { store->Purge("team", [](auto&&...) { return true; }); });
  const std::array found = {store->Get(Key(0, "team")).has_value(), store->Has(Key(0, "team")),
                            store->Get(Key(1)).has_value()};
  setrlimit(RLIMIT_FSIZE, &usual);
  signal(SIGXFSZ, handler);
  EXPECT_THAT(error, HasSubstr("cannot be written"));
  EXPECT_THAT(found, ElementsAre(false, false, true));
}

TEST_F(Storing, StateSurvivesDamageToOneCopy) {
  const StoreFolder folder(Path("store"));
  folder.Write("tokens", "secret");
  Write("store/state/tokens", "garbage");
  EXPECT_EQ(folder.Read("tokens"), "secret");
  Write("store/state/tokens.copy", "garbage");  // The first was repaired.
  EXPECT_EQ(folder.Read("tokens"), "secret");
  EXPECT_THAT(ErrorOf([&] { StoreFolder(Path("store")); }), HasSubstr("another archd"));
}

TEST_F(Storing, NeverTakesOverSomethingElse) {
  Write("home/cache/thesis.tex", "");
  EXPECT_THAT(ErrorOf([&] { StoreFolder(Path("home")); }), HasSubstr("not an archd store"));
  Write("newer/FORMAT", "archd store 2\n");
  EXPECT_THAT(ErrorOf([&] { StoreFolder(Path("newer")); }), HasSubstr("from a newer archd"));
}

TEST_F(Storing, TheLocalCacheEvictsWhatWasLeastRecentlyUsed) {
  const Config config = Config::Load({{"cache_size", "100000"}});
  LocalCache cache(config, config.endpoints[0]);
  const auto put = [&](int number) {
    cache.Put(Key(number).digest, 1, Encode(Result{.image = Body(number)}));
    cache.Settle(0);
  };
  for (int i = 0; i < 9; ++i) {
    put(i);
    std::filesystem::last_write_time(
        JoinPath(cache.folder(), Hex(Key(i).digest.bytes())),
        std::filesystem::file_time_type::clock::now() - std::chrono::hours(20 - i));
  }
  EXPECT_TRUE(cache.Get(Key(0).digest));
  for (int i = 9; i < 12; ++i) put(i);
  EXPECT_LE(LocalCache::Measure(config).bytes, 100'000);
  EXPECT_TRUE(cache.Get(Key(0).digest));
  EXPECT_FALSE(cache.Get(Key(1).digest));
}

}  // namespace
}  // namespace archd::impl::test
