#include "server/compile/rehearsal.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "common/model/source_reader.h"

namespace archd::impl {
namespace {

struct Token {
  std::string_view text;
  std::string directive;  // If the text is "#".

  bool operator==(std::string_view other) const { return text == other; }
};
using Tokens = std::span<const Token>;

// Up to where the bracket that `tokens` start with is closed; all of them if it never is.
size_t GroupSize(Tokens tokens, std::string_view close) {
  size_t size = 1;
  for (int depth = 1; depth > 0 && size < tokens.size(); ++size)
    depth +=
        static_cast<int>(tokens[size] == tokens[0].text) - static_cast<int>(tokens[size] == close);
  return size;
}

// A directive, or a declaration up to its semicolon or the end of its braces.
size_t ItemSize(Tokens tokens) {
  for (size_t at = 0; at < tokens.size();) {
    if (tokens[at] == ";" || tokens[at] == "#") return at + 1;
    if (tokens[at] == "{") return at + GroupSize(tokens.subspan(at), "}");
    at += tokens[at] == "(" ? GroupSize(tokens.subspan(at), ")") : 1;
  }
  return tokens.size();
}

// Whether a body ends at its last brace whatever its #if's choose, and leaves no trace behind.
bool IsSealed(Tokens body) {
  int depth = 0;
  std::vector<int> depths_at_if;
  for (const Token& token : body) {
    depth += static_cast<int>(token == "{") - static_cast<int>(token == "}");
    if (token != "#") continue;
    std::string_view rest = Trim(token.directive);
    const std::string_view word = ConsumeWhile(rest, IsIdentifierChar);
    if (word.starts_with("if")) {
      depths_at_if.push_back(depth);
    } else if (word.starts_with("el") || word == "endif") {
      if (depths_at_if.empty() || depths_at_if.back() != depth) return false;
      if (word == "endif") depths_at_if.pop_back();
    } else if (word != "pragma" || !Trim(rest).starts_with("unroll")) {
      return false;
    }
  }
  return depth == 0 && depths_at_if.empty();
}

struct KernelCopy {
  std::string_view name;
  std::string text;
};

// Empty unless `item` defines a kernel.
std::optional<KernelCopy> CopyKernel(Tokens item) {
  // A macro in front could stand for any declaration.
  if (item.size() < 6 || item.back() != "}" ||
      !IsOneOf(item[0].text, "__global__ extern template static") || item[2] == ">")
    return std::nullopt;
  KernelCopy copy;
  bool is_kernel = false;
  const char* copied = item[0].text.data();
  size_t at = 0;
  for (size_t size = 0; at + 1 < item.size() && item[at] != "{"; at += size) {
    const std::string_view word = item[at].text;
    const size_t arguments = item[at + 1] == "(" ? GroupSize(item.subspan(at + 1), ")") : 0;
    size = 1 + arguments;
    if (IsOneOf(word, R"(__global__ extern "C" __launch_bounds__ __cluster_dims__ __maxnreg__)")) {
      copy.text.append(copied, word.data()).append(word == "__global__" ? "__device__ inline" : "");
      copied = item[at + arguments].text.end();
      is_kernel = is_kernel || word == "__global__";
    } else if (arguments != 0) {
      copy.name = word;
    }
  }
  if (!is_kernel || at >= item.size() || !IsSealed(item.subspan(at))) return std::nullopt;
  copy.text = ReplaceAll(copy.text.append(copied, item.back().text.end()), "__grid_constant__", "");
  return copy;
}

std::unordered_set<std::string_view> Words(std::string_view text) {
  std::unordered_set<std::string_view> words;
  while (!text.empty()) {
    const std::string_view word = ConsumeWhile(text, IsIdentifierChar);
    if (!word.empty() && !IsDigit(word[0])) words.insert(word);
    ConsumeWhile(text, [](char c) { return !IsIdentifierChar(c); });
  }
  return words;
}

}  // namespace

std::optional<TrailingKernels> FindTrailingKernels(std::string_view text,
                                                   const Strings& expressions) {
  std::vector<Token> tokens;
  SourceReader reader(text);
  for (Token token; !(token.text = reader.NextToken(token.directive)).empty();)
    tokens.push_back(std::exchange(token, {}));

  TrailingKernels kernels;
  std::unordered_set<std::string_view> names;
  for (Tokens rest = tokens; !rest.empty();) {
    const Tokens item = rest.first(ItemSize(rest));
    rest = rest.subspan(item.size());
    const std::optional<KernelCopy> copy = CopyKernel(item);
    if (!copy) {
      if (!names.empty()) names = {};
      kernels.rehearsal.clear();
      continue;
    }
    if (names.empty()) kernels.start = item[0].text.data() - text.data();
    names.insert(copy->name);
    kernels.rehearsal += copy->text + "\n";
  }
  if (names.empty()) return std::nullopt;
  while (kernels.start > 0 && IsBlank(text[kernels.start - 1])) --kernels.start;

  std::string uses;
  for (const std::string& expression : expressions) {
    std::string_view instance = Trim(expression);
    Consume(instance, "&");
    // Naming a kernel of the preamble would put that kernel into every later result.
    if (std::string_view rest = instance; names.contains(ConsumeWhile(rest, IsIdentifierChar)))
      uses += Format("(void)&{};\n", instance);
  }
  kernels.rehearsal = Format(
      "namespace __archd_rehearsal {{\n{}__device__ inline void __archd_use() {{\n{}}}\n}}\n",
      kernels.rehearsal, uses);

  const std::unordered_set<std::string_view> used = Words(kernels.rehearsal);
  for (const Token& token : tokens) {
    if (token.text.data() >= text.data() + kernels.start) break;
    for (const std::string_view word :
         Words(token == "#" ? std::string_view(token.directive) : token.text)) {
      if (used.contains(word)) kernels.borrowed.emplace(word);
    }
  }
  return kernels;
}

}  // namespace archd::impl
