// What the library, the launcher and the shim have in common: results of tools, and counters.
#include "client/core/counters.h"
#include "common/model/record.h"
#include "tests/support/launching.h"
#include "tests/support/wire.h"

namespace archd::impl::test {
namespace {

class FrontEnds : public InWorld {
 protected:
  FrontEnds() { Write("k.cu", ValueKernel("1")); }
  static Built BuildWithNvcc() { return Build({"k.cu", "--compiler", "nvcc"}); }
  // The daemon asks ptxas for spills.
  static Launched LaunchAlike() {
    return Launch("-cubin k.cu -arch=sm_90 -Xptxas --warn-on-spills");
  }

  Daemon& daemon = StartDaemon({"--listen", "127.0.0.1:0"});
};

TEST_F(FrontEnds, AnEditThatLeavesThePtxAloneSkipsPtxas) {
  ASSERT_EQ(BuildWithNvcc().origin(), "compiled");
  Write("k.cu", "int Host();\n" + ValueKernel("1"));
  EXPECT_EQ(BuildWithNvcc().kernels(), "value<1>");
  EXPECT_EQ(daemon.Count("action_hits"), 1);
  Write("k.cu", ValueKernel("2"));
  EXPECT_EQ(BuildWithNvcc().kernels(), "value<2>");
  EXPECT_EQ(daemon.Count("action_hits"), 1);
}

TEST_F(FrontEnds, TheLauncherReusesThePtxasRunOfAKernel) {
  ASSERT_EQ(BuildWithNvcc().origin(), "compiled");
  EXPECT_EQ(LaunchAlike().counts["stage_hits"], 1);
  const std::string restored = ReadFile("k.cubin");
  ASSERT_EQ(Execute(NvccCommand("-cubin k.cu -arch=sm_90 -Xptxas --warn-on-spills", false)).status,
            0);
  EXPECT_TRUE(restored == ReadFile("k.cubin"));
  NewNode();
  EXPECT_EQ(LaunchAlike().how(), "shared hit");

  ASSERT_EQ(Ctl({"purge", "--source", "k.cu"}).status, 0);
  NewNode();
  EXPECT_EQ(LaunchAlike().counts["stage_hits"], 0);
}

TEST_F(FrontEnds, NoKernelIsMadeFromAPublishedRun) {
  ASSERT_EQ(LaunchAlike().counts["stage_misses"], 2);
  ASSERT_EQ(daemon.Count("packages_published"), 1);
  EXPECT_EQ(BuildWithNvcc().origin(), "compiled");
  EXPECT_EQ(daemon.Count("action_hits"), 0);
}

TEST_F(FrontEnds, AnOutputCannotBePublishedUnderTheDigestOfASource) {
  const Digest source = Digest::Of(ValueKernel("1"));
  const ActionResult forged{
      {{"-o", source, SealRecord(source, 0, ValueKernel("666"), Packing::kPlain)}}};
  const PublishRequest request{.record = SealRecord({}, 0, "", Packing::kPlain),
                               .actions = {{Digest::Of("action"), forged}}};
  EXPECT_THAT(Wire({daemon.address()}).Call(request).message,
              HasSubstr("does not match its digest"));
  EXPECT_EQ(Build({"k.cu"}).kernels(), "value<1>");
}

TEST_F(FrontEnds, AClientThatIsTooOldIsToldToUpgrade) {
  Wire old({daemon.address()});
  old.sends_protocol = false;
  EXPECT_THAT(old.Call(PublishRequest()).message, HasSubstr("too old for that; upgrade it"));
  EXPECT_FALSE(old.Resolve(ValueKernel("1"), Wire::Compile(ValueKernel("1"))).failure);
}

TEST_F(FrontEnds, EachCountsItsOwnHitsAndMisses) {
  const auto counts = [](const char* front_end) {
    const Json json = Ctl({"stats", "--json"}).json()[front_end];
    return Format("{} {} {}", json["local_hits"].dump(), json["shared_hits"].dump(),
                  json["misses"].dump());
  };
  for (int time = 0; time < 3; ++time) Build({"k.cu"});
  EXPECT_EQ(counts("library"), "2 0 1");
  EXPECT_THAT(Ctl({"stats"}).out, HasSubstr("2 hits (2 local, 0 shared), 1 misses"));
  NewNode();
  Build({"k.cu"});
  ASSERT_EQ(Execute(NvccCommand("-fatbin k.cu -arch=compute_80")).status, 0);
  for (int time = 0; time < 2; ++time) {
    Ctl({"run", "--", Program("libexec/archd-runtime"), "cuModuleLoad", "k.fatbin", "k"},
        FakeGpus("9.0"));
  }
  EXPECT_EQ(counts("library"), "0 1 0");
  EXPECT_EQ(counts("launcher"), "0 0 1");
  EXPECT_EQ(counts("shim"), "1 0 1");
  Ctl({"stats", "--zero"});
  EXPECT_EQ(counts("library") + counts("shim"), "0 0 00 0 0");
}

using Counters = InWorld;

TEST_F(Counters, StayExactAndSmall) {
  for (int time = 0; time < 20'000; ++time)
    AddCounts(Path(""), FrontEnd::kLibrary, {{"misses", 2}});
  EXPECT_EQ(ReadCounts(Path(""), FrontEnd::kLibrary)["misses"], 40'000);
  EXPECT_LT(ReadFile("counts-library").size(), 70'000);
}

}  // namespace
}  // namespace archd::impl::test
