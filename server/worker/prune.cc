#include "server/worker/prune.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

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

// To define a::b<c>::d<e>, a file must name d, and the class template b. Namespaces need not be
// named, since the libraries have macros that open them.
bool MayDefine(const Vocabulary& own, std::string_view symbol) {
  const std::string demangled = Demangle(std::string(symbol));
  if (demangled == symbol) return true;
  std::string name;
  bool is_template = false;
  int depth = 0;
  for (const char c : demangled) {
    depth += static_cast<int>(c == '<') - static_cast<int>(c == '>');
    is_template |= c == '<';
    if (depth == 0 && IsIdentifierChar(c)) name += c;
    if (depth != 0 || c != ':') continue;
    if (std::exchange(is_template, false) && !own.CanSpell(name)) return false;
    name.clear();
  }
  return own.CanSpell(name);
}

}  // namespace

// Constant memory stays as it is: its layout shows in the instructions.
bool IsLibraryVariable(std::string_view line) {
  return line.starts_with(".global .align") && line.ends_with(';') &&
         InLibraryNamespace(PtxVariableName(line));
}

std::optional<std::string> PruneLibraryVariables(std::string_view ptx, const Strings& keep,
                                                 const Vocabulary& own) {
  const std::vector<std::string_view> lines = Split(ptx, "\n");
  std::unordered_map<std::string_view, int> mentions;
  for (const std::string_view line : lines) {
    if (IsLibraryVariable(line)) mentions[PtxVariableName(line)] = 0;
  }
  if (mentions.empty()) return std::nullopt;
  for (const std::string& symbol : keep) mentions.erase(symbol);

  for (size_t at = 0; (at = ptx.find("_Z", at)) != std::string_view::npos;) {
    std::string_view rest = ptx.substr(at);
    const std::string_view word = ConsumeWhile(rest, IsIdentifierChar);
    if (const auto found = mentions.find(word); found != mentions.end()) ++found->second;
    at += word.size();
  }
  std::erase_if(mentions,
                [&](const auto& entry) { return entry.second > 1 || MayDefine(own, entry.first); });
  if (mentions.empty()) return std::nullopt;
  std::string pruned;
  pruned.reserve(ptx.size());
  for (const std::string_view line : lines) {
    if (!mentions.contains(PtxVariableName(line))) pruned.append(line).push_back('\n');
  }
  return pruned;
}

}  // namespace archd::impl
