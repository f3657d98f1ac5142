#include "common/image/names.h"

#include <cxxabi.h>

#include <algorithm>

namespace archd::impl {
namespace {

constexpr size_t kNone = std::string_view::npos;

// Namespaces that compilers and CCCL add, and that nobody writes.
bool IsHiddenNamespace(std::string_view name) {
  return name.starts_with("_INTERNAL_") || name.starts_with("_GLOBAL__N_") ||
         ((name.starts_with("CUB_") || name.starts_with("THRUST_")) && Contains(name, "_SM_")) ||
         (Consume(name, "__") && ParseNumber(name));
}

// A spelling that ignores spaces, hidden namespaces, suffixes of numbers and the place of const.
std::string Normalize(std::string_view name) {
  const std::string visible = ReplaceAll(name, "(anonymous namespace)::", "");
  std::string_view rest = Trim(visible);
  Consume(rest, "&");
  Consume(rest, "::");
  std::string normal;
  std::string_view previous;
  bool is_const = false;
  while (!rest.empty()) {
    std::string_view word = ConsumeWhile(rest, IsIdentifierChar);
    if (word.empty()) {
      const char c = rest[0];
      rest.remove_prefix(1);
      if (c == ' ' || c == '\t') continue;
      if (Contains("*&,)>", {&c, 1}) && std::exchange(is_const, false)) normal += " const";
      normal += c;
    } else if (word == "const") {
      is_const = true;
    } else if (IsDigit(word[0])) {
      normal += word.substr(0, word.find_first_of("uUlL"));
    } else if (word == "int" &&
               (previous == "unsigned" || previous == "long" || previous == "short")) {
      continue;
    } else if (!IsHiddenNamespace(word) || !Consume(rest, "::")) {
      normal += word == "size_t" ? "unsignedlong" : word;
    }
    previous = word;
  }
  return normal;
}

// Whether `full` is `name`, or `name` in some namespace.
bool EndsInName(std::string_view full, std::string_view name) {
  if (!full.ends_with(name)) return false;
  full.remove_suffix(name.size());
  return full.ends_with("::") && !Contains(full, "<");
}

std::string_view WithoutResult(std::string_view signature) {
  Consume(signature, "void ");
  return signature;
}

// The index of the one signature that `name` means, by the strictest reading that matches any.
size_t Match(const Strings& signatures, std::string_view name, std::string_view what,
             std::string_view advice) {
  const std::string wanted = Normalize(WithoutResult(Trim(name)));
  std::array<std::vector<size_t>, 3> matches;
  Strings names;
  for (size_t i = 0; i < signatures.size(); ++i) {
    names.push_back(ShortName(signatures[i]));
    const std::string normal = Normalize(names.back());
    const std::string_view without_arguments = std::string_view(normal).substr(0, normal.find('<'));
    if (normal == wanted || Normalize(WithoutResult(signatures[i])) == wanted)
      matches[0].push_back(i);
    if (EndsInName(normal, wanted)) matches[1].push_back(i);
    if (without_arguments == wanted || EndsInName(without_arguments, wanted))
      matches[2].push_back(i);
  }
  for (const std::vector<size_t>& found : matches) {
    if (found.size() == 1) return found[0];
    if (found.empty()) continue;
    Strings candidates;
    for (const size_t i : found) candidates.emplace_back(WithoutResult(signatures[i]));
    Fail(Code::kNotFound, "the {} name '{}' is ambiguous: {}", what, name,
         JoinSome(candidates, 20));
  }
  Fail(Code::kNotFound, "no {} '{}'; the module has {}{}", what, name,
       names.empty() ? "none" : JoinSome(names, 20), advice);
}

}  // namespace

std::string Demangle(const std::string& symbol) {
  // Relocatable code prefixes static names with their file: __nv_static_35__..._cu_main__Z1kPi.
  const size_t start = symbol.starts_with("__nv_static_") ? symbol.find("__Z") + 1 : 0;
  if (symbol.compare(start, 2, "_Z") != 0) return symbol;
  int status = 0;
  const std::unique_ptr<char, void (*)(void*)> text(
      abi::__cxa_demangle(symbol.c_str() + start, nullptr, nullptr, &status), std::free);
  return text ? text.get() : symbol;
}

std::string ShortName(std::string_view signature) {
  signature = WithoutResult(signature);
  size_t end = signature.size();
  for (int depth = 0; signature.ends_with(')') && end > 0;) {
    const char c = signature[--end];
    depth += static_cast<int>(c == ')') - static_cast<int>(c == '(');
    if (depth == 0) break;
  }
  std::string name = ReplaceAll(signature.substr(0, end), "(anonymous namespace)::", "");
  const size_t scope = name.starts_with("_INTERNAL_") ? name.find("::") : kNone;
  return scope == kNone ? name : name.substr(scope + 2);
}

size_t FindKernel(const std::vector<KernelFacts>& kernels, std::string_view name) {
  for (size_t i = 0; i < kernels.size(); ++i) {
    if (kernels[i].symbol == name) return i;
    for (const std::string& expression : kernels[i].expressions) {
      if (expression == name) return i;
    }
  }
  const std::string wanted = Normalize(name);
  Strings signatures;
  for (const KernelFacts& kernel : kernels) {
    for (const std::string& expression : kernel.expressions) {
      if (Normalize(expression) == wanted) return signatures.size();
    }
    signatures.push_back(kernel.signature);
  }
  return Match(
      signatures, name, "kernel",
      Contains(name, "<") || kernels.empty()
          ? ". A template is instantiated only if the source uses it or the request names it"
          : "");
}

size_t FindVariable(const Strings& symbols, std::string_view name) {
  const auto exact = std::find(symbols.begin(), symbols.end(), name);
  if (exact != symbols.end()) return exact - symbols.begin();
  Strings names;
  for (const std::string& symbol : symbols) names.push_back(Demangle(symbol));
  return Match(names, name, "variable", "");
}

}  // namespace archd::impl
