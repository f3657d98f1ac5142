#include "common/model/option_table.h"
#include "common/model/recipe.h"
#include "tests/support/fixture.h"

namespace archd::impl::test {
namespace {

Strings Canonical(const Strings& arguments) {
  Strings canonical = ParseOptions(arguments).canonical;
  EXPECT_EQ(ParseOptions(canonical).canonical, canonical);
  return canonical;
}

TEST(Options, BothCompilersSpellingsMeanTheSame) {
  for (const Strings& spelling : std::vector<Strings>{{"-DN=4"},
                                                      {"-D", "N=4"},
                                                      {"-D N=4"},
                                                      {"--define-macro=N=4"},
                                                      {"--define-macro", "N=4"},
                                                      {"-Xcompiler", "-DN=4"},
                                                      {" -DN=4\r"}}) {
    EXPECT_THAT(Canonical(spelling), ElementsAre("--define-macro=N=4")) << spelling[0];
  }
  EXPECT_EQ(Canonical({"-std=c++17", "-G", "-maxrregcount", "32", "-dc"}),
            Canonical({"--std", "C++17", "--device-debug", "--maxrregcount=32", "-rdc=true"}));
  EXPECT_EQ(Canonical({"-Xptxas=-v,-O0"}), Canonical({"-res-usage", "--ptxas-options", "-O0"}));
  EXPECT_EQ(Canonical({"-Xcudafe", "--diag_suppress=177"}), Canonical({"-diag-suppress", "177"}));
}

TEST(Options, IncludeFoldersComeOutInSearchOrder) {
  EXPECT_THAT(
      ParseOptions({"-isystem", "s", "-Ia b", "-Xcompiler", "-isystem,t,-Ic", "--include-path=d=e"})
          .include_folders,
      ElementsAre("a b", "d=e", "c", "s", "t"));
}

TEST(Options, CommasInMacrosAreNeverGuessedAt) {
  EXPECT_THAT(MakeRecipe(Canonical({"-DT=pair<int,float>", "-DS=1,2", "-DF(a,b)=a",
                                    "-DL=int\\,float", "-DQ=\"a,b\""}),
                         Compiler::kAuto)
                  .macros,
              ElementsAre("--define-macro=T=pair<int,float>", "--define-macro=S=1,2",
                          "--define-macro=F(a,b)=a", "--define-macro=L=int,float",
                          "--define-macro=Q=\"a,b\""));
  EXPECT_EQ(Canonical({"-DA=1,B=2", "-DC,D"}), Canonical({"-DA=1", "-DB=2", "-DC", "-DD"}));
  EXPECT_THAT(ErrorOf([] { ParseOptions({"-DL=int,float"}); }), HasSubstr("ambiguous"));
}

TEST(Options, DropsOnlyWhatCannotReachDeviceCode) {
  EXPECT_THAT(Canonical({"-O3", "-g", "-arch=sm_80", "-gencode", "arch=compute_80,code=sm_80",
                         "-Xcompiler", "-fPIC,-Wall", "-m64", "-lcudart", "-c"}),
              IsEmpty());
}

TEST(Options, RefusesWhatWouldLeaveTheJob) {
  for (const Strings& arguments : std::vector<Strings>{{"-ccbin", "/bin/sh"},
                                                       {"-Xcompiler", "-fplugin=x.so"},
                                                       {"-Xcompiler=-Wp,-include,x"},
                                                       {"-Xcompiler", "@file"},
                                                       {"-Xcompiler", "-B."},
                                                       {"--options-file", "x"},
                                                       {"--run"},
                                                       {"-o", "x"},
                                                       {"-Xptxas", "-o,x"},
                                                       {"-Xptxas", "--options-file=x"},
                                                       {"-Xptxas", "x.ptx"},
                                                       {"-Xcudafe", "--gen_c_file_name=x"}}) {
    EXPECT_THAT(ErrorOf([&] { RequireListed(Canonical(arguments)); }),
                ::testing::ContainsRegex("is refused|Only the daemon's owner|not a valid value"))
        << arguments[0];
  }
  EXPECT_THAT(ErrorOf([] { ParseOptions({"-maxrregcount=$(id)"}); }),
              HasSubstr("not a valid value"));
}

TEST(Options, NamesWhatIsWrong) {
  EXPECT_THAT(ErrorOf([] { RequireListed(Canonical({"-linefno"})); }),
              HasSubstr("unknown compiler option '-linefno'"));
  EXPECT_THAT(ErrorOf([] { ParseOptions({"-I"}); }), HasSubstr("needs a value"));
  EXPECT_THAT(ErrorOf([] { ParseOptions({"--ftz=maybe"}); }), HasSubstr("it takes true false"));
  EXPECT_THAT(ErrorOf([] { ParseOptions({"-D=4"}); }), HasSubstr("name of a macro"));
  EXPECT_THAT(ErrorOf([] { MakeRecipe({"--minimal"}, Compiler::kNvcc); }),
              HasSubstr("--minimal needs nvrtc"));
  EXPECT_EQ(MakeRecipe({"--Werror=all-warnings"}, Compiler::kAuto).forced, Compiler::kNvcc);
}

TEST(Options, CommasSeparatePathsUnlessEscaped) {
  EXPECT_THAT(ParseOptions({"-Ia,b", "-isystem", "s,t", IncludeOption("c,d")}).include_folders,
              ElementsAre("a", "b", "c,d", "s", "t"));
  EXPECT_THAT(MakeRecipe(Canonical({"-include", "a.h,b\\,c.h"}), Compiler::kAuto).pre_includes,
              ElementsAre("a.h", "b,c.h"));
}

TEST(Options, WhatTheTableLacksKeepsItsValueAndItsPlace) {
  const Recipe recipe =
      MakeRecipe(Canonical({"--new", "4", "-Xptxas", "--newer,5", "-Xcompiler=-fconcepts", "-G"}),
                 Compiler::kAuto);
  EXPECT_THAT(recipe.nvcc, ElementsAre("--new", "4", "-Xptxas=--newer", "-Xptxas=5",
                                       "--compiler-options=-fconcepts", "--device-debug"));
  EXPECT_TRUE(recipe.whole);
  EXPECT_THAT(ErrorOf([] { ParseOptions({"-G", "k.cu"}); }), HasSubstr("is not a compiler option"));
}

TEST(Options, TheManualHasThePresentTable) {
  EXPECT_THAT(ReadFile(SourcePath("docs/options.md")), HasSubstr(DescribeOptions()));
}

}  // namespace
}  // namespace archd::impl::test
