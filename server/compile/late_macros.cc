#include "server/compile/late_macros.h"

#include <map>

#include "common/model/options.h"

namespace archd::impl {
namespace {

// A late-bound macro X expands to "__archd_value_of_X(1,2) __archd_open(". The first call has an
// argument too many, and its error names the macro. A header can suppress that error, but not the
// one for a call that is never closed.
constexpr std::string_view kBlame = "__archd_value_of_";

struct Macro {
  std::string name;
  std::string_view rest;  // "", "=value" or "(parameters)=value".
  bool defined = false;
};

std::optional<Macro> ReadMacro(std::string_view option) {
  const bool defined = Consume(option, kDefineOption);
  if (!defined && !Consume(option, kUndefineOption)) return std::nullopt;
  std::string name(ConsumeWhile(option, IsIdentifierChar));
  return Macro{std::move(name), option, defined};
}

}  // namespace

MacroNames LateBindableMacros(const Strings& options) {
  std::map<std::string, bool> candidates;
  for (const std::string& option : options) {
    const auto macro = ReadMacro(option);
    if (!macro) continue;
    // The compiler itself may read reserved names. A slash could start a comment in a #define.
    const bool simple = macro->defined && !macro->rest.starts_with('(') && macro->name[0] != '_' &&
                        macro->name != "NDEBUG" && !macro->rest.contains('/') &&
                        !macro->rest.ends_with('\\') && !macro->rest.contains('\n');
    const auto [entry, is_new] = candidates.emplace(macro->name, simple);
    if (!is_new) entry->second = false;
  }
  MacroNames names;
  for (const auto& [name, late_bindable] : candidates) {
    if (late_bindable) names.insert(name);
  }
  return names;
}

Strings WithoutLateValues(const Strings& options, const MacroNames& late_bound) {
  Strings result;
  for (const std::string& option : options) {
    const auto macro = ReadMacro(option);
    if (!macro || !late_bound.contains(macro->name)) {
      result.push_back(option);
      continue;
    }
    result.push_back(Format("{}{}{}(x)=@", kDefineOption, kBlame, macro->name));
    result.push_back(
        Format("{}{}={}{}(1,2) __archd_open(", kDefineOption, macro->name, kBlame, macro->name));
  }
  if (!late_bound.empty()) result.push_back(Format("{}__archd_open(x)=@", kDefineOption));
  return result;
}

std::string CheckLateMacros(const MacroNames& late_bound) {
  std::string text = "#undef __archd_open\n#define __archd_open -\n";
  for (const std::string& name : late_bound) {
    text += Format(
        "#undef {0}{1}\n#define {0}{1}(a, b) 7919\n"
        "#if ({1} 1)) == 7918  // {0}{1}\n#else\n#error {0}{1}\n#endif\n",
        kBlame, name);
  }
  return text;
}

std::string DefineLateMacros(const Strings& options, const MacroNames& late_bound) {
  std::string text;
  for (const std::string& option : options) {
    const auto macro = ReadMacro(option);
    if (!macro || !late_bound.contains(macro->name)) continue;
    text += Format("#undef {0}\n#define {0} {1}\n", macro->name,
                   macro->rest.empty() ? "1" : ReplaceAll(macro->rest.substr(1), "\\,", ","));
  }
  return text;
}

MacroNames BlamedMacros(std::string_view log, const MacroNames& late_bound) {
  MacroNames blamed;
  for (size_t at = 0; (at = log.find(kBlame)) != std::string_view::npos;) {
    log.remove_prefix(at + kBlame.size());
    const std::string name(ConsumeWhile(log, IsIdentifierChar));
    if (late_bound.contains(name)) blamed.insert(name);
  }
  return blamed;
}

}  // namespace archd::impl
