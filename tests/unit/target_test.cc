#include "common/model/target.h"

#include "common/model/launch_limits.h"
#include "tests/support/fixture.h"

namespace archd::impl::test {
namespace {

TEST(Target, ParsesEverySpelling) {
  for (const auto& [text, expected] :
       std::map<std::string, std::string>{{"sm_89", "sm_89"},
                                          {"sm_90a", "sm_90a"},
                                          {"sm_100f", "sm_100f"},
                                          {"sm_121", "sm_121"},
                                          {"8.6", "8.6"},
                                          {"86", "sm_86"},
                                          {" SM_90A ", "sm_90a"},
                                          {"sm80", "sm_80"},
                                          {"12.0", "12.0"},
                                          {"9.0a", "sm_90a"},
                                          {"compute_90", "compute_90"},
                                          {"86-virtual", "compute_86"},
                                          {"86-real", "sm_86"}}) {
    EXPECT_EQ(Target::Parse(text).ToString(), expected) << text;
  }
  EXPECT_LT(Target::Parse("sm_89"), Target::Parse("sm_90a"));
  EXPECT_LT(Target::Parse("sm_90a"), Target::Parse("sm_100"));
  EXPECT_EQ(Target::ParseList("sm_80, 86;sm_80").size(), 2);
}

TEST(Target, RefusesNonsense) {
  for (const char* text : {"sm_9x", "", "sm_", "9", "8.", "8.66", "sm_8.6", "sm_090", "sm_1000",
                           "sm_90aa", "native", "-1"}) {
    EXPECT_THAT(ErrorOf([&] { Target::Parse(text); }), HasSubstr("is not an architecture")) << text;
  }
  EXPECT_THAT(ErrorOf([] { Target::Parse("sm_90f"); }), HasSubstr("starts at sm_100f"));
  EXPECT_THAT(ErrorOf([] { Target::Parse("sm_80a"); }), HasSubstr("starts at sm_90a"));
}

TEST(Target, WhichImageRunsWhere) {
  for (const auto& [image, sm, fit] :
       std::vector<std::tuple<const char*, uint32_t, Fit>>{{"sm_120", 121, Fit::kYes},
                                                           {"sm_80", 86, Fit::kYes},
                                                           {"sm_120a", 121, Fit::kNo},
                                                           {"sm_86", 80, Fit::kNo},
                                                           {"sm_100f", 103, Fit::kYes},
                                                           {"sm_100f", 120, Fit::kNo},
                                                           {"sm_80", 90, Fit::kNo},
                                                           {"compute_80", 120, Fit::kYes},
                                                           {"compute_90a", 100, Fit::kNo},
                                                           {"compute_100f", 103, Fit::kYes},
                                                           {"compute_100f", 120, Fit::kNo},
                                                           {"compute_90", 89, Fit::kNo},
                                                           {"sm_80", 87, Fit::kNotGuaranteed},
                                                           {"compute_80", 87, Fit::kYes},
                                                           {"sm_87", 89, Fit::kNo},
                                                           {"sm_100f", 101, Fit::kNo}}) {
    EXPECT_EQ(RunsOn(Target::Parse(image), sm), fit) << image << " on " << sm;
  }
}

TEST(CudaVersion, ReadsToolkitsDriversAndPtx) {
  EXPECT_EQ(CudaVersion::Parse("12.4.1").ToString(), "12.4");
  EXPECT_EQ(CudaVersion::Parse("550.54.14").ToString(), "12.4");
  EXPECT_EQ(CudaVersion::Parse("R580").ToString(), "13.0");
  EXPECT_EQ(CudaVersion::FromNumber(12090).ToString(), "12.9");
  EXPECT_LT(CudaVersion::Parse("12.9"), CudaVersion::Parse("12.10"));
  EXPECT_EQ(CudaVersion::ForPtx(8, 5).ToString(), "12.5");
  EXPECT_EQ(CudaVersion::ForPtx(8, 8).ToString(), "12.9");
  EXPECT_EQ(CudaVersion::ForPtx(9, 7).ToString(), "13.7");
  EXPECT_THAT(ErrorOf([] { CudaVersion::Parse("12,4"); }), HasSubstr("not a CUDA version"));
}

TEST(LaunchLimits, NamesEachLimitAndTheExcess) {
  const KernelFacts kernel{.registers = 72, .shared_bytes = 1024};
  EXPECT_EQ(LargestBlock(kernel, 80), 896);
  EXPECT_EQ(LargestBlock({.registers = 64}, 80), 1024);
  EXPECT_EQ(LargestBlock({.registers = 64}, 62), 512);
  EXPECT_THAT(BrokenLimits(kernel, 80, {.block = {896, 1, 1}, .shared_bytes = 162 << 10}),
              IsEmpty());
  EXPECT_THAT(BrokenLimits(kernel, 80, {.block = {32, 32, 1}}),
              ElementsAre(HasSubstr("73728, which is 8192 over sm_80's limit of 65536")));
  EXPECT_THAT(BrokenLimits(kernel, 61, {.shared_bytes = 48 << 10}),
              ElementsAre(HasSubstr("1024 over sm_61's limit of 49152")));
  EXPECT_THAT(BrokenLimits({.launch_bound = 128}, 90, {.block = {256, 1, 1}}),
              ElementsAre(HasSubstr("128 over the kernel's __launch_bounds__")));
  EXPECT_THAT(BrokenLimits({}, 90, {.grid = {1, 65536, 1}}),
              ElementsAre(HasSubstr("grid y: 65536, which is 1 over")));
  EXPECT_THAT(BrokenLimits({}, 90, {.grid = {0, 1, 1}}), ElementsAre(HasSubstr("is empty")));
  EXPECT_THAT(BrokenLimits({}, 86, {.grid = {2, 1, 1}, .cluster = {2, 1, 1}}),
              ElementsAre(HasSubstr("need sm_90")));
  EXPECT_THAT(BrokenLimits({}, 90, {.grid = {3, 1, 1}, .cluster = {2, 1, 1}}),
              ElementsAre(HasSubstr("not a multiple")));
}

TEST(Quantities, TakeUnitsAsPeopleWriteThem) {
  EXPECT_EQ(ParseSize("20G"), 20ULL << 30);
  EXPECT_EQ(ParseSize(" 1.5 mib"), 3 << 19);
  EXPECT_EQ(ParseSeconds("30d"), 30 * 86400);
  for (const char* text : {"", "G", "-1", "1e9", "20X", "nan", "9999999999T"}) {
    EXPECT_THAT(ErrorOf([&] { ParseSize(text); }), HasSubstr("is not a size")) << text;
  }
}

}  // namespace
}  // namespace archd::impl::test
