// Faults of the disk and the bucket must not cost tokens, certificates, purges or entries.
#include <filesystem>

#include "common/base/locations.h"
#include "tests/fault/farm.h"

namespace archd::impl::test {
namespace {

namespace fs = std::filesystem;

class DiskFaults : public InWorld {
 protected:
  DiskFaults() { Write("k.cu", ValueKernel("1")); }

  std::string Origin() {
    NewNode();
    return Build({"k.cu"}).origin();
  }
  // The daemon's store, with a disk on which `call` fails with `error`.
  Daemon WithFailing(const char* call, int error) const {
    return Daemon(Path("daemon-0"), {"--job-nice=0"}, {},
                  {Program("libexec/archd-restrict"), Format("fail-{}-{}", call, error)});
  }
};

TEST_F(DiskFaults, StateThatIsThereAndCannotBeReadStopsTheDaemon) {
  Daemon& daemon = StartDaemon({"--listen", "127.0.0.1:0"});
  const std::string config = daemon.Token("ci", "read");
  daemon.Stop();
  // Permissions would not stop a test that runs as root.
  const std::vector<std::function<void(const std::string&)>> spoilers = {
      [](const std::string& path) { fs::create_symlink(NameOf(path), path); },
      [](const std::string& path) { fs::create_symlink("not-mounted", path); },
      [](const std::string& path) { WriteFile(path, "damage"); }};
  for (const char* name : {"tokens", "certificate", "epoch"}) {
    const std::string file = Format("{}/state/{}", daemon.store(), name);
    const std::string whole = ReadFile(file);
    for (const auto& spoil : spoilers) {
      for (const std::string& path : {file, file + ".copy"}) {
        fs::remove(path);
        spoil(path);
      }
      for (int start = 0; start < 2; ++start)
        ASSERT_THAT(ErrorOf([&] { daemon.Start(); }), HasSubstr(file));
    }
    WriteFile(file, whole);
  }
  daemon.Start();
  EXPECT_EQ(Ctl({"stats"}, {config, "ARCHD_SERVER=" + daemon.tcp_address()}).status, 0);
}

TEST_F(DiskFaults, ADefaultStoreWithTokensIsNotPassedOverForAnEmptyOne) {
  const std::string store = UserCacheFolder() + "/store-" + HostName();
  MakeFolders(store + "/state");
  WriteFile(store + "/state/tokens", "");
  fs::create_symlink("FORMAT", store + "/FORMAT");
  const Process daemon({Program("bin/archd"), "--listen", "127.0.0.1:0"});
  ASSERT_TRUE(Eventually([&] { return daemon.err().contains("store-"); }));
  EXPECT_THAT(daemon.err(), HasSubstr("archd: cannot open " + store));
}

TEST_F(DiskFaults, AFailingDiskCostsNoEntry) {
  Daemon& daemon = StartDaemon();
  ASSERT_EQ(Origin(), "compiled");
  for (const auto& [call, error] :
       {std::pair("fdatasync", EDQUOT), {"fdatasync", EIO}, {"rename", EROFS}}) {
    daemon.Stop();
    EXPECT_GT(WithFailing(call, error).Count("store_faults"), 0);
    daemon.Start();
    EXPECT_EQ(Origin(), "server") << call << error;
  }
}

TEST_F(DiskFaults, APurgeThatTheDiskRefusesIsAnError) {
  Daemon& daemon = StartDaemon();
  ASSERT_EQ(Origin(), "compiled");
  daemon.Stop();
  const Daemon failing = WithFailing("fdatasync", EIO);
  EXPECT_THAT(Ctl({"purge", "--source", "k.cu"}), FailsWith(3, HasSubstr("cannot be written")));
}

TEST_F(DiskFaults, CrashesOutsideTheDatabaseCostNoEntry) {
  Daemon& daemon = StartDaemon();
  for (const char* origin : {"compiled", "server", "server"}) {
    EXPECT_EQ(Origin(), origin);
    daemon.Kill(SIGABRT);
    daemon.Start();
  }
}

class BucketFaults : public WithBucket {
 protected:
  void DeleteObjects(const std::string& prefix) const {
    Bucket bucket(minio.url());
    for (const std::string& name : Objects(prefix)) bucket.Delete(name);
  }
  static int Status(const std::string& config, const Daemon& replica) {
    return Ctl({"stats"}, {config, At(replica)[0]}).status;
  }
};

TEST_F(BucketFaults, RunningReplicasRestoreTheStateBeforeANewOneServes) {
  Daemon& first = AddReplica();
  const std::string kept = first.Token("kept", "read");
  const std::string revoked = first.Token("revoked", "read");
  ASSERT_EQ(Ctl({"token", "revoke", "revoked"}, AsOwner(first)).status, 0);
  const Strings before = Objects("state/");
  DeleteObjects("state/");
  const Daemon& second = AddReplica();
  EXPECT_EQ(Status(kept, second), 0);
  EXPECT_EQ(Status(revoked, second), 3);
  EXPECT_EQ(Objects("state/"), before);
  first.Stop();
  first.Start();
  EXPECT_EQ(Status(kept, first), 0);
}

TEST_F(BucketFaults, ANewReplicaDoesNotBeginAnewWhereStateWasLost) {
  Daemon& first = AddReplica();
  const std::string config = first.Token("ci", "read");
  first.Stop();
  DeleteObjects("state/");
  EXPECT_THAT(ErrorOf([&] { AddReplica(); }), HasSubstr("start a replica that has run before"));
  first.Start();
  EXPECT_EQ(Status(config, AddReplica()), 0);
}

TEST_F(BucketFaults, AReplicaNeverSwapsItsCertificate) {
  Daemon& first = AddReplica();
  const std::string config = first.Token("ci", "read");
  first.Stop();
  DeleteObjects("");
  const uint64_t then = UnixSeconds();
  Eventually([&] { return UnixSeconds() > then; });  // The age of a certificate is in seconds.
  const Daemon& stranger = AddReplica();
  first.Start();
  EXPECT_EQ(Status(config, first), 0);
  EXPECT_EQ(Status(config, AddReplica()), 0);
  EXPECT_TRUE(Eventually([&] { return stranger.log().contains("differs from the farm's"); }));
}

TEST_F(BucketFaults, JoiningOrLeavingAFarmLocksNoClientOut) {
  const std::string config = AddReplica().Token("ci", "read");
  AddReplica().Stop();
  EXPECT_EQ(Status(config, Daemon(Path("replica-1"), {"--listen=127.0.0.1:0"})), 0);

  Daemon(Path("replica-2"), {"--listen=127.0.0.1:0"}).Stop();
  EXPECT_THAT(ErrorOf([&] { AddReplica(); }), HasSubstr("would be locked out"));
}

TEST_F(BucketFaults, UploadsGoOnAfterAKill) {
  Daemon& replica = AddReplica();
  minio.Kill();
  ASSERT_EQ(Build({Write("k.cu", ValueKernel("1"))}, AsOwner(replica)).origin(), "compiled");
  replica.Kill();
  minio.Start();
  replica.Start();
  ASSERT_TRUE(Uploaded(replica));
  EXPECT_EQ(Objects("cache/default/v/").size(), 1);
  EXPECT_EQ(Objects("cache/default/b/").size(), 1);
}

}  // namespace
}  // namespace archd::impl::test
