#include "server/compile/differences.h"

#include <algorithm>

#include "common/model/option_table.h"

namespace archd::impl {
namespace {

// Macros that depend on options, or that only NVRTC defines. Toolkit::nvcc_macros has the others.
constexpr std::string_view kMacroPrefixes =
    "__CUDA __NV_ __NVCC __NVRTC __EDG __STDC __cpp_ __has_ __USE_ __FAST_MATH __STRICT_ANSI "
    "__OPTIMIZE _GLIBCXX _LIBCPP CUDA_API_PER_THREAD NV_ _NV_ _BOOL __ARRAY_OPERATORS "
    "__CHAR16_T_AND __PLACEMENT_DELETE __RTTI __SIGNED_CHARS __VARIADIC_TEMPLATES __is_identifier";
// The preprocessors compute these, and do not list them.
constexpr std::string_view kComputedMacros = "__COUNTER__ __TIMESTAMP__ __BASE_FILE__";
// NVRTC passes over [[gnu::packed]], [[no_unique_address]] and #pragma GCC.
constexpr std::string_view kIgnored = "gnu __gnu__ no_unique_address __no_unique_address__ GCC";
// nvcc has the standard library's overloads: pow(float, int) is a double, and isnan a bool.
constexpr std::string_view kOverloaded =
    "pow fmax fmin fmod fma fdim atan2 hypot copysign remainder remquo nextafter isnan isinf "
    "isfinite signbit";

bool IsCompilersMacro(std::string_view word, const Toolkit& toolkit) {
  static const auto prefixes = Split(kMacroPrefixes, " ");
  // A source that asks whether it runs under NVRTC was written for that.
  return (toolkit.nvcc_macros().contains(word) ||
          std::ranges::any_of(prefixes, [&](auto prefix) { return word.starts_with(prefix); })) &&
         !word.starts_with("__CUDACC_RTC") && !IsOneOf(word, kCommonMacros) &&
         !IsOneOf(word, "assert __noinline__ __tile_global__ __tile__");
}

std::string NamedDifference(const Vocabulary& own, const Toolkit& toolkit) {
  constexpr std::string_view kMacro = "the source names {}, which the compilers define differently";
  for (const std::string& word : own.words()) {
    if (IsCompilersMacro(word, toolkit)) return Format(kMacro, word);
  }
  for (const std::string_view word : Split(kComputedMacros, " ")) {
    if (own.CanSpell(word)) return Format(kMacro, word);
  }
  const auto names = [&](std::string_view word) {
    return own.pastes() ? own.CanSpell(word) : own.words().contains(word);
  };
  for (const std::string_view word : Split(kIgnored, " ")) {
    if (names(word)) return Format("the source names {}, which NVRTC ignores", word);
  }
  for (const std::string_view word : Split(kOverloaded, " ")) {
    if (names(word)) return Format("the source names {}, which has other overloads in NVRTC", word);
  }
  if (!own.pastes()) return {};
  for (const std::string& macro : toolkit.nvcc_macros()) {
    if (own.CanSpell(macro) && IsCompilersMacro(macro, toolkit))
      return Format("the source could paste together {}, which nvcc defines", macro);
  }
  return {};
}

std::string WrapperOption(const ToolkitLayout& layout) {
  for (const Strings* options : {&layout.nvcc_before, &layout.nvcc_after}) {
    if (!options->empty()) return options->front();
  }
  for (const Strings* options : {&layout.host_before, &layout.host_after}) {
    for (const std::string& option : *options) {
      if (!IsHostOnlyOption(option) && !option.starts_with("--sysroot") &&
          !option.starts_with("-B") && !option.starts_with("-L"))
        return option;
    }
  }
  for (const std::string& variable : layout.variables) {
    if (variable.starts_with("NVCC_") && variable.contains("_FLAGS=")) return variable;
  }
  return {};
}

}  // namespace

std::string PossibleDifference(const Task& task, const Vocabulary& own) {
  if (UsesMacroStack(own)) return "NVRTC ignores #pragma push_macro and pop_macro";
  if (const std::string option = WrapperOption(task.toolkit->layout()); !option.empty())
    return Format("a wrapper gives nvcc or its host compiler {}", option);
  for (const File& file : task.files->files) {
    if (file.copy_of != 0) {
      return Format("for #pragma once, only nvcc takes the copies of {} to be one file",
                    NameOf(file.path));
    }
  }
  return NamedDifference(own, *task.toolkit);
}

bool UsesMacroStack(const Vocabulary& own) {
  return own.CanSpell("push_macro") || own.CanSpell("pop_macro");
}

bool ReadsClock(const Vocabulary& own) {
  return own.CanSpell("__DATE__") || own.CanSpell("__TIME__") || own.CanSpell("__TIMESTAMP__");
}

}  // namespace archd::impl
