#include "server/worker/prune.h"

#include <algorithm>
#include <unordered_map>

#include "common/image/names.h"
#include "common/image/ptx.h"

namespace archd::impl {
namespace {

// Takes one "4cuda" from a mangled name.
std::string_view ConsumeComponent(std::string_view& symbol) {
  const uint64_t size = ParseNumber(ConsumeWhile(symbol, IsDigit)).value_or(0);
  const std::string_view component = symbol.substr(0, size);
  symbol.remove_prefix(component.size());
  return component;
}

bool InLibraryNamespace(std::string_view symbol) {
  if (!Consume(symbol, "_ZN")) return symbol.starts_with("_Z15__cccl_requiresI");
  std::string_view outer = ConsumeComponent(symbol);
  if (outer.starts_with("_INTERNAL_")) outer = ConsumeComponent(symbol);
  return IsOneOf(outer, "cuda cub thrust cute cutlass cooperative_groups __cccl_internal");
}

// "a::b<c::d>::e<f>" gives "e".
std::string UnqualifiedName(std::string_view symbol) {
  std::string name;
  int depth = 0;
  for (const char c : Demangle(std::string(symbol))) {
    depth += static_cast<int>(c == '<') - static_cast<int>(c == '>');
    if (depth == 0 && c == ':') name.clear();
    if (depth == 0 && IsIdentifierChar(c)) name += c;
  }
  return name;
}

}  // namespace

std::string PruneLibraryVariables(std::string_view ptx, const Strings& keep,
                                  const std::unordered_set<std::string>& declared_by_user) {
  const std::vector<std::string_view> lines = Split(ptx, "\n");
  std::unordered_map<std::string_view, int> mentions;
  for (const std::string_view line : lines) {
    // Constant memory stays as it is: its layout shows in the instructions.
    const std::string_view name = line.starts_with(".global .align") ? PtxVariableName(line) : "";
    if (line.ends_with(';') && InLibraryNamespace(name)) mentions[name] = 0;
  }
  if (mentions.empty()) return std::string(ptx);
  for (const std::string& symbol : keep) mentions.erase(symbol);

  for (size_t at = 0; (at = ptx.find("_Z", at)) != std::string_view::npos;) {
    std::string_view rest = ptx.substr(at);
    const std::string_view word = ConsumeWhile(rest, IsIdentifierChar);
    if (const auto found = mentions.find(word); found != mentions.end()) ++found->second;
    at += word.size();
  }
  std::string pruned;
  pruned.reserve(ptx.size());
  for (const std::string_view line : lines) {
    const auto found = mentions.find(PtxVariableName(line));
    if (found == mentions.end() || found->second > 1 ||
        (!declared_by_user.empty() && declared_by_user.contains(UnqualifiedName(found->first)))) {
      pruned.append(line).push_back('\n');
    }
  }
  return pruned;
}

Strings DeviceVariableNames(std::string_view text) {
  constexpr std::string_view kMark = "__device__";
  Strings names;
  for (size_t at = 0; (at = text.find(kMark, at)) != std::string_view::npos;) {
    at += kMark.size();
    std::string_view declaration = text.substr(at, 1024);
    declaration = declaration.substr(0, declaration.find_first_of(";{#"));
    const size_t head = declaration.find_first_of("(=");
    const bool function = head != std::string_view::npos && declaration[head] == '(' &&
                          declaration.substr(0, head).find("align") == std::string_view::npos;
    if (function || Contains(declaration, "constexpr")) continue;
    while (!declaration.empty()) {
      const std::string_view word = ConsumeWhile(declaration, IsIdentifierChar);
      if (!word.empty()) names.emplace_back(word);
      ConsumeWhile(declaration, [](char c) { return !IsIdentifierChar(c); });
    }
  }
  return names;
}

}  // namespace archd::impl
