#include "common/model/recipe.h"

#include <algorithm>
#include <utility>

#include "common/model/option_table.h"

namespace archd::impl {
namespace {

void Force(Compiler compiler, const std::string& option, Recipe& recipe) {
  if (recipe.forced != Compiler::kAuto && recipe.forced != compiler) {
    Fail(Code::kInvalid, "{} needs {}, but {} needs {}", option, CompilerName(compiler),
         recipe.forced_by, CompilerName(recipe.forced));
  }
  recipe.forced = compiler;
  recipe.forced_by = option;
}

void AddTranslated(const std::string& option, std::string_view value, Recipe& recipe) {
  if (option.starts_with(kDefineOption) || option.starts_with(kUndefineOption)) {
    recipe.macros.push_back(ReplaceAll(option, "\\,", ","));
  } else if (option.starts_with(kPreIncludeOption)) {
    recipe.pre_includes.push_back(ReplaceAll(value, "\\,", ","));
  } else if (option.starts_with(kSourceDateOption)) {
    recipe.source_date_epoch = value;
  } else if (option == "--prefer-nvrtc") {
    recipe.prefers_nvrtc = true;
  } else if (option == "--disable-warnings") {
    recipe.quiet = true;
  } else if (option.starts_with(kUnlistedOption)) {
    recipe.nvcc.emplace_back(value);
    recipe.nvrtc.emplace_back(value);
    recipe.whole = true;
  } else if (option.starts_with("--compiler-options=") || option.starts_with("-Xcudafe=")) {
    Force(Compiler::kNvcc, option, recipe);
    recipe.nvcc.push_back(option);
  } else if (option.starts_with(kHostOption)) {
    Force(Compiler::kNvcc, option, recipe);
    recipe.nvcc.push_back(Format("--compiler-options={}", value));
  } else if (option.starts_with("--tileiras-options=")) {
    recipe.tileiras.emplace_back(value);
  } else if (value == "-v" || value == "--verbose") {
    recipe.verbose_ptxas = true;
  } else {
    recipe.ptxas_extra.emplace_back(value);
  }
}

// What nvcc itself would tell ptxas.
void AddPtxasOptions(const Strings& canonical, Recipe& recipe) {
  bool optimized = false;
  for (const std::string& option : canonical) {
    for (const std::string_view shared : {"--fmad=", "--maxrregcount=", "--generate-line-info",
                                          "--Ofast-compile=", "--device-stack-protector="}) {
      if (option.starts_with(shared)) recipe.ptxas.push_back(option);
    }
    if (option.starts_with("--Werror") && option.contains("all-warnings")) {
      recipe.ptxas.emplace_back("--warning-as-error");
    }
    if (option.starts_with("--relocatable-device-code="))
      recipe.relocatable = option == kRelocatableOption;
    recipe.lto = recipe.lto || option == kLtoOption;
    recipe.debug = recipe.debug || option == "--device-debug";
    optimized = optimized || option == "--dopt=on";
  }
  if (recipe.lto && !std::exchange(recipe.relocatable, true))
    recipe.nvcc.emplace_back(kRelocatableOption);
  if (recipe.relocatable) recipe.ptxas.emplace_back("--compile-only");
  if (recipe.debug && optimized) {
    recipe.ptxas.emplace_back("--generate-line-info");
  } else if (recipe.debug) {
    Append(recipe.ptxas, {"-g", "--dont-merge-basicblocks", "--return-at-end"});
  }
}

void AddTileOptions(const Strings& canonical, Recipe& recipe) {
  const auto has = [&](std::string_view option) {
    return std::ranges::contains(canonical, option);
  };
  recipe.simt_code = !has("--tile-only");
  recipe.tile_code = (has("--enable-tile") || !recipe.simt_code) && !has("--simt-only");
  if (recipe.debug) Append(recipe.tileiras, {"--device-debug", "--opt-level=0"});
  if (recipe.debug || has("--generate-line-info")) recipe.tileiras.emplace_back("--lineinfo");
  for (std::string_view option : canonical) {
    if (Consume(option, "--tile-preview="))
      recipe.tileiras.push_back(Format("--preview={}", option));
  }
}

}  // namespace

Recipe MakeRecipe(const Strings& canonical, Compiler asked) {
  Recipe recipe;
  if (asked != Compiler::kAuto) Force(asked, "the request", recipe);
  for (const std::string& option : canonical) {
    std::string_view value = option;
    const OptionRule::Treatment treatment =
        FindRule(ConsumeWhile(value, [](char c) { return c != '='; }))->treatment;
    Consume(value, "=");
    if (treatment == OptionRule::kTranslated) {
      AddTranslated(option, value, recipe);
      continue;
    }
    if (treatment == OptionRule::kForcesNvrtc) Force(Compiler::kNvrtc, option, recipe);
    if (treatment == OptionRule::kForcesNvcc || treatment == OptionRule::kWholeNvcc)
      Force(Compiler::kNvcc, option, recipe);
    recipe.whole |= treatment == OptionRule::kWholeNvcc;
    if (treatment != OptionRule::kNvccIfUsed) recipe.nvrtc.push_back(option);
    if (treatment != OptionRule::kNvrtcIfUsed) recipe.nvcc.push_back(option);
  }
  AddPtxasOptions(canonical, recipe);
  AddTileOptions(canonical, recipe);
  const auto concerns_warnings = [](const std::string& option) {
    return option.contains("warn") || IsOneOf(option, "-w -Werror");
  };
  if (recipe.verbose_ptxas || std::ranges::any_of(recipe.ptxas, concerns_warnings) ||
      std::ranges::any_of(recipe.ptxas_extra, concerns_warnings))
    recipe.spill_option = "-v";
  return recipe;
}

}  // namespace archd::impl
