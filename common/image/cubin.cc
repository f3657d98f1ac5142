#include "common/image/cubin.h"

#include <unordered_map>

#include "common/image/bytes.h"

namespace archd::impl {
namespace {

constexpr uint16_t kCudaMachine = 190;
constexpr uint8_t kEntryMark = 0x10;  // In st_other.
constexpr uint32_t kMaxParameters = 32768;

enum Attribute : uint8_t {
  kMaxThreads = 0x05,
  kArchSpecific = 0x09,  // In .nv.compat.
  kRequiredThreads = 0x10,
  kStackSize = 0x12,
  kParameter = 0x17,
  kRegisters = 0x2f,
  kClusterSize = 0x3d,
  kLargeParameter = 0x45,
};

// Records of .nv.info and .nv.compat: a format, an attribute, and two bytes that are the value or,
// in format 4, the size of the value that follows.
void ForEachAttribute(std::string_view data, const auto& visit) {
  for (size_t at = 0; at + 4 <= data.size();) {
    const bool sized = data[at] == 4;
    const std::string_view value =
        sized ? Slice(data, at + 4, ReadAt<uint16_t>(data, at + 2, "an attribute"), "an attribute")
              : data.substr(at + 2, 2);
    visit(static_cast<uint8_t>(data[at + 1]), value);
    at += 4 + (sized ? value.size() : 0);
  }
}

uint32_t Word(std::string_view value, size_t index) {
  return ReadAt<uint32_t>(value, index * 4, "an attribute");
}

// Version 8 came with sm_100 in CUDA 12.8, and for every architecture in CUDA 13.
bool HasOldHeader(const ElfFile& cubin) { return cubin.header().e_ident[EI_ABIVERSION] < 8; }

bool IsKernel(const ElfFile::Symbol& symbol) {
  return ELF64_ST_TYPE(symbol.entry.st_info) == STT_FUNC &&
         (symbol.entry.st_other & kEntryMark) != 0 && symbol.entry.st_shndx != SHN_UNDEF;
}

void ReadKernelInfo(std::string_view data, KernelFacts& kernel) {
  ForEachAttribute(data, [&](uint8_t attribute, std::string_view value) {
    const auto extent = [&] { return Extent{Word(value, 0), Word(value, 1), Word(value, 2)}; };
    if (attribute == kMaxThreads) kernel.launch_bound = extent().count();
    if (attribute == kRequiredThreads) kernel.required_block = extent();
    if (attribute == kClusterSize) kernel.cluster = extent();
    if (attribute == kParameter || attribute == kLargeParameter) {
      const uint32_t index = (Word(value, 1) & 0xffff) % kMaxParameters;
      if (index >= kernel.parameter_sizes.size()) kernel.parameter_sizes.resize(index + 1);
      kernel.parameter_sizes[index] =
          attribute == kParameter ? Word(value, 2) >> 18 : Word(value, 2) & 0xffff;
    }
  });
}

// Functions that the driver supplies when it loads a module.
bool IsSystemCall(std::string_view name) {
  return name == "vprintf" || name == "malloc" || name == "free" || name == "__assertfail" ||
         name.starts_with("__cuda") || name.starts_with("cnp") || name.starts_with("__U") ||
         name.starts_with(".nv") || name.starts_with("__nv_");
}

}  // namespace

bool IsCubin(const ElfFile& file) { return file.header().e_machine == kCudaMachine; }

bool HasKnownLayout(const ElfFile& cubin) { return cubin.header().e_ident[EI_ABIVERSION] <= 8; }

Target CubinTarget(const ElfFile& cubin) {
  const uint32_t flags = cubin.header().e_flags;
  Target target{HasOldHeader(cubin) ? flags & 0xff : (flags >> 8) & 0xff};
  bool exact = (flags & (HasOldHeader(cubin) ? 0x800 : 0x8)) != 0;
  if (const auto* compat = cubin.Find(".nv.compat")) {
    ForEachAttribute(cubin.Data(*compat), [&](uint8_t attribute, std::string_view value) {
      exact = exact || (attribute == kArchSpecific && value.starts_with('\1'));
    });
  }
  // Only the assembler's recorded command line tells a family target from a plain one.
  const auto* tool = cubin.Find(".note.nv.tkinfo");
  if (exact && target.sm >= 90) {
    target.suffix = Target::Suffix::kExact;
  } else if (tool != nullptr && cubin.Data(*tool).contains(Format("sm_{}f", target.sm))) {
    target.suffix = Target::Suffix::kFamily;
  }
  return target;
}

CudaVersion CubinToolkit(const ElfFile& cubin) {
  if (HasOldHeader(cubin)) return {cubin.header().e_version / 10, cubin.header().e_version % 10};
  const auto* tool = cubin.Find(".note.nv.tkinfo");
  std::string_view text = tool != nullptr ? cubin.Data(*tool) : "";
  constexpr std::string_view kMark = ", release ";
  const size_t at = text.find(kMark);
  if (at == std::string_view::npos) return {};
  text = text.substr(at + kMark.size(), 8);
  return CudaVersion::Parse(text.substr(0, text.find(',')));
}

Strings CubinKernelSymbols(const ElfFile& cubin) {
  Strings names;
  for (const ElfFile::Symbol& symbol : cubin.Symbols()) {
    if (IsKernel(symbol)) names.emplace_back(symbol.name);
  }
  return names;
}

Contents ReadCubin(const ElfFile& cubin) {
  Contents contents;
  const std::vector<ElfFile::Symbol> symbols = cubin.Symbols();
  std::unordered_map<std::string_view, size_t> kernel_numbers;
  for (const ElfFile::Symbol& symbol : symbols) {
    const uint16_t home = symbol.entry.st_shndx;
    const std::string_view section =
        home < cubin.sections().size() ? cubin.sections()[home].name : "";
    if (IsKernel(symbol)) {
      kernel_numbers.emplace(symbol.name, contents.kernels.size());
      contents.kernels.push_back({.symbol = std::string(symbol.name)});
    } else if (symbol.name.empty() || symbol.name[0] == '$' || symbol.name[0] == '.') {
      continue;
    } else if (home == SHN_UNDEF) {
      if (!IsSystemCall(symbol.name)) contents.undefined.emplace_back(symbol.name);
    } else if (section.starts_with(".nv.global") || section == ".nv.constant3") {
      contents.variables.emplace_back(symbol.name);
    }
  }
  const auto find = [&](std::string_view name) {
    const auto found = kernel_numbers.find(name);
    return found == kernel_numbers.end() ? nullptr : &contents.kernels[found->second];
  };
  // From sm_90, the section also counts the kibibyte that the driver reserves.
  const uint64_t reserved = CubinTarget(cubin).sm >= 90 ? 1024 : 0;
  for (const ElfFile::Section& section : cubin.sections()) {
    std::string_view name = section.name;
    if (name == ".nv.info") {
      ForEachAttribute(cubin.Data(section), [&](uint8_t attribute, std::string_view value) {
        if (attribute != kRegisters && attribute != kStackSize) return;
        KernelFacts* kernel =
            Word(value, 0) < symbols.size() ? find(symbols[Word(value, 0)].name) : nullptr;
        if (kernel == nullptr || Word(value, 1) == UINT32_MAX) return;  // Unbounded recursion.
        (attribute == kRegisters ? kernel->registers : kernel->local_bytes) = Word(value, 1);
      });
    } else if (Consume(name, ".nv.info.")) {
      if (KernelFacts* kernel = find(name)) ReadKernelInfo(cubin.Data(section), *kernel);
    } else if (Consume(name, ".nv.shared.")) {
      if (KernelFacts* kernel = find(name)) {
        kernel->shared_bytes = section.header.sh_size - std::min(section.header.sh_size, reserved);
      }
    }
  }
  return contents;
}

}  // namespace archd::impl
