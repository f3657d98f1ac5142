// What goes into keys. A golden file is named after its recipe's version, so a change to a recipe
// fails here until its version is raised, and old entries then miss.
#include "client/launcher/call/nvcc_call.h"
#include "common/action/tool_action.h"
#include "common/model/recipe.h"
#include "tests/unit/golden.h"

namespace archd::impl::test {
namespace {

constexpr const char* kAdvice =
    "Raise the recipe's version, and put this file in place of the old.";

Strings Words(std::string_view line) {
  const auto words = Split(line, " ");
  return {words.begin(), words.end()};
}

TEST(KernelRecipe, ChangesOnlyWithItsVersion) {
  std::string text;
  for (const char* line : {
           "",
           "-DA=1,B=2 -UC -include a.h -std=c++20 -w",
           "--use_fast_math -ftz=true -prec-div=false -fmad=false -maxrregcount=64 -Ofc=mid",
           "-G",
           "-G -dopt=on",
           "-lineinfo -res-usage -Xptxas -O2,-dlcm=cg",
           "-rdc=true --device-stack-protector=true",
           "-dlto",
           "-Werror all-warnings --expt-relaxed-constexpr --extended-lambda",
           "-minimal -device-int128 --prefer-nvrtc --source-date-epoch=1",
           "-Xcompiler -fPIC,-O3,-fconcepts -Xcudafe --diag_suppress=cc_clobber_ignored,177",
           "-enable-tile -lineinfo -Xtileiras -O2",
           "-tile-only -G",
           "-ewp --some-new-option -arch=sm_90 -O3 -t4 -MD",
       }) {
    const Strings canonical = ParseOptions(Words(line)).canonical;
    const Recipe recipe = MakeRecipe(canonical, Compiler::kAuto);
    text += Format("options {}\n  {} {}{:d}{:d}{:d}{:d}{:d}{:d}{:d}{:d}{:d} {}\n", line,
                   CompilerName(recipe.forced), recipe.source_date_epoch, recipe.prefers_nvrtc,
                   recipe.debug, recipe.quiet, recipe.verbose_ptxas, recipe.relocatable, recipe.lto,
                   recipe.tile_code, recipe.simt_code, recipe.whole, recipe.spill_option);
    for (const auto& [name, words] : {std::pair("key", &canonical),
                                      {"macros", &recipe.macros},
                                      {"includes", &recipe.pre_includes},
                                      {"nvrtc", &recipe.nvrtc},
                                      {"nvcc", &recipe.nvcc},
                                      {"ptxas", &recipe.ptxas},
                                      {"-Xptxas", &recipe.ptxas_extra},
                                      {"tileiras", &recipe.tileiras}}) {
      if (!words->empty()) text += Format("  {}: {}\n", name, Join(*words, " "));
    }
  }
  ExpectGolden(Format("kernel_recipe_{}.txt", kKernelRecipeVersion), text, kAdvice);
}

using ActionKeys = InWorld;

TEST_F(ActionKeys, ChangeOnlyWithTheirVersion) {
  Write("in.ii", "text");
  std::vector<KeyField> fields;
  const Digest key = ActionKey(
      {.tool = Digest::Of("cicc"),
       .words = {"/any/cicc", "-arch", "compute_90", "--gen_c_file_name", "c", "in.ii", "-o",
                 "out"},
       .environment = {"HOME=/any", "INCLUDES=-I/any", "NVVM_IR_VER_CHK=0", "PTXAS_FLAGS="},
       .inputs = {"in.ii"},
       .outputs = {"out"},
       .unused_outputs = {"c"}},
      &fields);
  std::string text = Format("key = {}\n", key.Short());
  for (const auto& [tag, value] : fields) text += Format("{} = {}\n", tag, value);
  ExpectGolden(Format("action_recipe_{}.txt", kActionRecipeVersion), text, kAdvice);
}

// A key is made before any program runs, so these need not be compilers.
class LauncherKeys : public InWorld {
 protected:
  LauncherKeys() {
    for (const std::string& variable : CurrentEnvironment()) {
      if (!variable.starts_with("XDG_") && !variable.starts_with("TEST_"))
        unsetenv(variable.substr(0, variable.find('=')).c_str());
    }
    for (const char* name : {"cuda/bin/nvcc", "cuda/bin/nvcc.profile", "cuda/bin/gcc", "a/k.cu",
                             "b/k.cu", "a/include/h.h", "b/include/h.h", "controls"})
      Write(name, "#!/bin/sh\n");
  }

  std::unique_ptr<launcher::NvccCall> Call(std::string_view line) {
    const Strings words = Words(ReplaceAll(line, "$PWD/", Path("")));
    return std::make_unique<launcher::NvccCall>(Path("cuda/bin/nvcc"), words,
                                                launcher::Arguments::Parse(words), "", digests);
  }
  Digest Key(std::string_view line) { return Call(line)->key; }

  DigestTable digests{""};
};

TEST_F(LauncherKeys, ChangeOnlyWithTheirVersion) {
  std::string text;
  for (const char* line : {
           "-c $PWD/a/k.cu -o k.o -I$PWD/a/include -isystem $PWD/b -DDIR=\"$PWD/a\" -MD -MF k.d",
           "--cubin a/k.cu --generate-code arch=compute_90,code=sm_90 --use_fast_math -t 4 -lto",
           "-dc a/k.cu -Xcompiler -fPIC,-I,b,-ffile-prefix-map=$PWD/a=. --apply-controls controls",
       }) {
    const auto call = Call(line);
    text += Format("nvcc {}\n  key = {}\n", line, call->key.Short());
    for (const auto& [tag, value] : call->fields)
      text += Format("  {} = {}\n", tag, launcher::ShowAbstract(value));
  }
  ExpectGolden(Format("launcher_recipe_{}.txt", launcher::kRecipeVersion),
               ReplaceAll(text, " \n", "\n"), kAdvice);
}

TEST_F(LauncherKeys, LeaveOutWhatCannotChangeTheResult) {
  const Digest key = Key("-c $PWD/a/k.cu -I$PWD/a/include -O2");
  EXPECT_EQ(Key("-c $PWD/b/k.cu -I$PWD/b/include -O2"), key);
  EXPECT_EQ(Key("--compile $PWD/a/k.cu --include-path $PWD/a/include --optimize=2"), key);
  EXPECT_EQ(Key("-c $PWD/a/k.cu -I$PWD/a/include -O2 -o other.o -t4 -lcuda"), key);
}

TEST_F(LauncherKeys, CoverEveryFileThatIsKnownBeforeTheCompile) {
  const auto key = [this] { return Key("-c a/k.cu --apply-controls controls"); };
  for (const char* name : {"a/k.cu", "controls", "cuda/bin/nvcc", "cuda/bin/nvcc.profile"}) {
    const Digest before = key();
    Write(name, "#!/bin/zz\n");
    EXPECT_NE(key(), before) << name;
  }
}

TEST_F(LauncherKeys, CoverTheOrderOfOptionsAndTheEnvironment) {
  const Digest key = Key("-c a/k.cu -DA -UA");
  EXPECT_NE(Key("-c a/k.cu -UA -DA"), key);
  setenv("NVCC_APPEND_FLAGS", "-UA", 1);
  EXPECT_EQ(Key("-c a/k.cu -DA"), key);
  setenv("CPATH", "a/include", 1);
  EXPECT_NE(Key("-c a/k.cu -DA"), key);
}

}  // namespace
}  // namespace archd::impl::test
