// The local cache stays when it should, goes when it should, and keeps to its size.
#include "client/core/local_cache.h"

#include <filesystem>

#include "tests/support/fixture.h"

namespace archd::impl::test {
namespace {

namespace fs = std::filesystem;

using CacheFolder = InWorld;

TEST_F(CacheFolder, StaysWhenReplicasAreAddedAndRemoved) {
  Daemon& daemon = StartDaemon();
  Write("k.cu", ValueKernel("1"));
  ASSERT_EQ(Build({"k.cu"}).origin(), "compiled");
  daemon.Stop();
  const auto origin_with = [](const std::string& servers) {
    return Build({"k.cu"}, {"ARCHD_SERVER=" + servers, "ARCHD_PATIENCE=0"}).origin();
  };
  EXPECT_EQ(origin_with("unix:added," + daemon.address()), "local");
  EXPECT_EQ(origin_with("unix:added"), "local");
  EXPECT_EQ(origin_with("unix:unrelated"), "none");
  EXPECT_EQ(Ctl({"cache", "--json"}).json()["entries"], 1);
  Ctl({"cache", "clear"});
  EXPECT_THAT(ListFolder(GetEnv("ARCHD_CACHE_DIR")), IsEmpty());
}

TEST_F(CacheFolder, OfTheFormerFormatIsNotServedAndIsRemoved) {
  StartDaemon();
  Write("k.cu", ValueKernel("1"));
  ASSERT_EQ(Build({"k.cu"}).origin(), "compiled");
  // The former format had the same records, and the same id after its prefix.
  const std::string cache = GetEnv("ARCHD_CACHE_DIR");
  const std::string name = ListFolder(cache).at(0);
  const std::string former = cache + "/archd1" + name.substr(name.find('-'));
  fs::rename(JoinPath(cache, name), former);
  EXPECT_THAT(Build({"k.cu"}, {"ARCHD_OFFLINE=1"}).kernels(), HasSubstr("not in the local cache"));
  EXPECT_FALSE(fs::exists(former));
}

class CacheSize : public InWorld {
 protected:
  // Each is a client of its own, which ends without a last word.
  void Put(int number, size_t bytes) const {
    LocalCache(config, config.endpoints[0]).Put(Key(number), 1, std::string(bytes, 'x'));
  }
  bool Has(int number) const {
    return LocalCache(config, config.endpoints[0]).GetBody(Key(number)).has_value();
  }
  static Digest Key(int number) { return Digest::Of(std::to_string(number)); }

  const Config config = Config::Load({{"cache_size", "100000"}});
};

TEST_F(CacheSize, HoldsWhenClientsAreKilled) {
  for (int number = 0; number < 40; ++number) {
    Put(number, 10'000);
    ASSERT_LE(LocalCache::Measure(config).bytes, 100'000);
  }
  EXPECT_TRUE(Has(39));
}

TEST_F(CacheSize, HoldsWhenItsRunningSumIsDeleted) {
  for (int number = 0; number < 20; ++number) {
    fs::remove(LocalCache(config, config.endpoints[0]).folder() + "/size");
    Put(number, 10'000);
  }
  EXPECT_LE(LocalCache::Measure(config).bytes, 100'000);
}

TEST_F(CacheSize, OneLargeEntryPushesOutNoOther) {
  for (int number = 0; number < 4; ++number) Put(number, 5'000);
  for (const int bytes : {95'000, 85'000}) Put(bytes, bytes);
  for (int number = 0; number < 4; ++number) EXPECT_TRUE(Has(number)) << number;
  EXPECT_LE(LocalCache::Measure(config).bytes, 100'000);
  Put(70'000, 70'000);
  EXPECT_TRUE(Has(70'000));
  Put(4, 15'000);
  for (int number = 0; number < 5; ++number) EXPECT_TRUE(Has(number)) << number;
}

}  // namespace
}  // namespace archd::impl::test
