#include "common/image/names.h"

#include <cxxabi.h>

#include <algorithm>

#include "common/base/owned.h"

namespace archd::impl {
namespace {

constexpr size_t kNone = std::string_view::npos;

// Namespaces that compilers and CCCL add, and that nobody writes.
bool IsHiddenNamespace(std::string_view name) {
  return name.starts_with("_INTERNAL_") || name.starts_with("_GLOBAL__N_") ||
         ((name.starts_with("CUB_") || name.starts_with("THRUST_")) && name.contains("_SM_")) ||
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
      if (std::string_view("*&,)>").contains(c) && std::exchange(is_const, false))
        normal += " const";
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

std::string_view WithoutResult(std::string_view signature) {
  Consume(signature, "void ");
  return signature;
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

void NameIndex::Add(Reading reading, std::string name, size_t index) {
  std::vector<size_t>& found = readings_.at(reading)[std::move(name)];
  if (found.empty() || found.back() != index) found.push_back(index);
}

void NameIndex::AddSignature(std::string signature) {
  const size_t index = signatures_.size();
  const std::string normal = Normalize(ShortName(signature));
  Add(kWhole, normal, index);
  Add(kWhole, Normalize(WithoutResult(signature)), index);
  const std::string bare = normal.substr(0, normal.find('<'));
  Add(kWithoutArguments, bare, index);
  for (size_t at = 0; (at = bare.find("::", at)) != kNone;) {
    at += 2;
    Add(kInNamespace, normal.substr(at), index);
    Add(kWithoutArguments, bare.substr(at), index);
  }
  signatures_.push_back(std::move(signature));
}

// By the strictest reading that matches any.
size_t NameIndex::Match(std::string_view name, std::string_view what,
                        std::string_view advice) const {
  const std::string wanted = Normalize(WithoutResult(Trim(name)));
  for (const auto& reading : readings_) {
    const auto found = reading.find(wanted);
    if (found == reading.end()) continue;
    if (found->second.size() == 1 || &reading == &readings_[kExpression]) return found->second[0];
    Strings candidates;
    for (const size_t i : found->second) candidates.emplace_back(WithoutResult(signatures_[i]));
    Fail(Code::kNotFound, "the {} name '{}' is ambiguous: {}", what, name,
         JoinSome(candidates, 20));
  }
  Strings names;
  for (const std::string& signature : signatures_) names.push_back(ShortName(signature));
  Fail(Code::kNotFound, "no {} '{}'; the module has {}{}", what, name,
       names.empty() ? "none" : JoinSome(names, 20), advice);
}

size_t NameIndex::Find(const std::vector<KernelFacts>& kernels, std::string_view name) {
  if (kernels.size() == 1 && kernels[0].symbol == name) return 0;
  const std::lock_guard lock(mutex_);
  for (size_t i = 0, count = exact_.empty() ? kernels.size() : 0; i < count; ++i) {
    exact_.emplace(kernels[i].symbol, i);
    for (const std::string& expression : kernels[i].expressions) exact_.emplace(expression, i);
  }
  if (const auto found = exact_.find(name); found != exact_.end()) return found->second;
  for (size_t i = signatures_.size(); i < kernels.size(); ++i) {
    for (const std::string& expression : kernels[i].expressions)
      Add(kExpression, Normalize(expression), i);
    AddSignature(kernels[i].signature);
  }
  return Match(
      name, "kernel",
      name.contains('<') || kernels.empty()
          ? ". A template is instantiated only if the source uses it or the request names it"
          : "");
}

size_t NameIndex::Find(const Strings& variables, std::string_view name) {
  const std::lock_guard lock(mutex_);
  for (size_t i = signatures_.size(); i < variables.size(); ++i) {
    exact_.emplace(variables[i], i);
    AddSignature(Demangle(variables[i]));
  }
  const auto found = exact_.find(name);
  return found != exact_.end() ? found->second : Match(name, "variable", "");
}

}  // namespace archd::impl
