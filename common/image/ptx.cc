#include "common/image/ptx.h"

#include <algorithm>

namespace archd::impl {
namespace {

constexpr size_t kNone = std::string_view::npos;

// What follows a directive that starts a line in the first kibibytes.
std::string_view HeaderValue(std::string_view ptx, std::string_view directive) {
  for (std::string_view line : Split(ptx.substr(0, 8192), "\n")) {
    line = Trim(line);
    if (!Consume(line, directive)) continue;
    const auto words = Split(line, " \t,/");
    if (!words.empty()) return words[0];
  }
  return {};
}

// ".param .u64 k_param_0" or ".param .align 8 .b8 k_param_1[24]".
uint32_t ParameterSize(std::string_view declaration) {
  uint64_t size = 0;
  for (std::string_view word : Split(declaration, " \t\r\n[]")) {
    if (size == 0 && word.size() > 2 && word[0] == '.' && IsDigit(word[2])) {
      size = ParseNumber(word.substr(2)).value_or(0) / 8;
    }
  }
  if (const size_t open = declaration.find('['); open != kNone) {
    declaration.remove_prefix(open + 1);
    size *= ParseNumber(ConsumeWhile(declaration, IsDigit)).value_or(0);
  }
  return static_cast<uint32_t>(size);
}

// The numbers after `directive` among a kernel's tuning directives, or zeros.
Extent TuningExtent(std::string_view tuning, std::string_view directive) {
  const size_t at = tuning.find(directive);
  if (at == kNone) return {};
  tuning.remove_prefix(at + directive.size());
  std::array<uint32_t, 3> sizes{1, 1, 1};
  const auto words = Split(tuning.substr(0, tuning.find('.')), " \t\r\n,");
  for (size_t i = 0; i < std::min(words.size(), sizes.size()); ++i) {
    sizes[i] = static_cast<uint32_t>(ParseNumber(words[i]).value_or(1));
  }
  return {sizes[0], sizes[1], sizes[2]};
}

// `head` runs from after ".entry" to the opening brace.
KernelFacts ReadEntry(std::string_view head) {
  head = Trim(head);
  KernelFacts kernel{.symbol = std::string(ConsumeWhile(head, IsIdentifierChar))};
  for (const std::string_view parameter : Split(head.substr(0, head.find(')')), ",")) {
    if (!parameter.contains(".param")) continue;
    kernel.parameter_sizes.push_back(ParameterSize(parameter));
    const bool is_integer =
        parameter.contains(".u") || parameter.contains(".s") || parameter.contains(".ptr");
    kernel.parameter_kinds += parameter.contains(".f") ? 'f' : is_integer ? 'i' : 'b';
  }
  kernel.launch_bound = TuningExtent(head, ".maxntid").count();
  kernel.required_block = TuningExtent(head, ".reqntid");
  kernel.cluster = TuningExtent(head, ".reqnctapercluster");
  return kernel;
}

std::string_view WithoutLinkage(std::string_view line) {
  Consume(line, ".visible ") || Consume(line, ".weak ") || Consume(line, ".common ");
  return line;
}

std::string_view DeclaredName(std::string_view line) {
  line = Trim(line.substr(0, line.find_first_of("[=;")));
  return line.substr(line.find_last_of(" \t") + 1);
}

}  // namespace

std::optional<PtxHeader> ReadPtxHeader(std::string_view ptx) {
  const auto version = Split(HeaderValue(ptx, ".version"), ".");
  const std::string_view target = HeaderValue(ptx, ".target");
  if (version.size() != 2 || !target.starts_with("sm_")) return std::nullopt;
  const auto major = ParseNumber(version[0]);
  const auto minor = ParseNumber(version[1]);
  if (!major || !minor) return std::nullopt;
  return PtxHeader{Target::Parse(target).As(Target::Kind::kPtx),
                   CudaVersion::ForPtx(*major, *minor)};
}

std::string PtxBytes(std::string_view text) {
  Strings numbers;
  for (const unsigned char c : text) numbers.push_back(std::to_string(c));
  return Join(numbers, ", ");
}

std::string_view PtxVariableName(std::string_view line) {
  line = WithoutLinkage(line);
  if (!line.starts_with(".global ") && !line.starts_with(".const ")) return {};
  return DeclaredName(line);
}

Contents ReadPtx(std::string_view ptx) {
  Contents contents;
  while (!ptx.empty()) {
    std::string_view rest = WithoutLinkage(ptx);
    const bool entry = Consume(rest, ".entry");
    const size_t end = std::min(entry ? rest.find_first_of("{;") : rest.find('\n'), rest.size());
    if (entry && rest.substr(end).starts_with('{')) {
      contents.kernels.push_back(ReadEntry(rest.substr(0, end)));
    } else if (const std::string_view name = PtxVariableName(rest.substr(0, end)); !name.empty()) {
      contents.variables.emplace_back(name);
    }
    ptx = rest.substr(std::min(end + 1, rest.size()));
  }
  return contents;
}

}  // namespace archd::impl
