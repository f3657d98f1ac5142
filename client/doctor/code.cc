#include "client/doctor/code.h"

#include "client/doctor/systems.h"
#include "common/base/attempt.h"
#include "common/image/bytes.h"
#include "common/image/ptx.h"
#include "common/image/tile_ir.h"

namespace archd::impl {
namespace {

using Kind = FatbinEntry::Kind;
using Codec = FatbinEntry::Codec;
using Passed = std::function<void(std::string_view)>;

constexpr size_t kNone = std::string_view::npos;
constexpr size_t kMaxStringBytes = 64 << 20;  // Searching more would cost more than the verdict.
// No entry without a kernel is larger, unless it holds data that is worth a verdict.
constexpr uint64_t kEmptyEntryBytes = 16384;
constexpr size_t kStretchBytes = 16 << 20;

Fatbin FromTileIr(std::string_view bytes) {
  constexpr Target kOldest{80, Target::Suffix::kNone, Target::Kind::kPtx};
  return {{.kind = Kind::kTileIr,
           .target = kOldest,
           .ptx_driver = TileIrVersion(bytes),
           .codec = Codec::kNone,
           .payload = bytes}};
}

Fatbin FromCubin(const ElfFile& cubin, std::string_view bytes) {
  constexpr Kind kUnknownKind{0};
  if (!HasKnownLayout(cubin))
    return {{.kind = kUnknownKind, .codec = Codec::kNone, .payload = bytes}};
  return {{.kind = Kind::kCubin,
           .target = CubinTarget(cubin),
           .codec = Codec::kNone,
           .payload = bytes}};
}

Fatbin FromPtx(const PtxHeader& header, std::string_view bytes) {
  return {{.kind = Kind::kPtx,
           .target = header.target,
           .ptx_driver = header.oldest_driver,
           .codec = Codec::kNone,
           .payload = bytes}};
}

// Fatbins stand back to back, with zeros between them.
std::vector<Fatbin> ReadFatbins(std::string_view bytes, const Passed& passed) {
  std::vector<Fatbin> fatbins;
  for (const char* start = bytes.data();;) {
    bytes.remove_prefix(std::min(bytes.find_first_not_of('\0'), bytes.size()));
    if (bytes.empty()) return fatbins;
    if (Fatbin fatbin = ConsumeFatbin(bytes); !fatbin.empty()) fatbins.push_back(std::move(fatbin));
    if (passed && bytes.data() > start + kStretchBytes)
      passed({std::exchange(start, bytes.begin()), bytes.begin()});
  }
}

// TVM keeps a fatbin, a cubin or PTX inside its own data.
void FindEmbedded(std::string_view bytes, std::vector<Fatbin>& fatbins) {
  for (size_t at = 0; (at = bytes.find_first_of("\x50\x7f\n", at)) != kNone; ++at) {
    std::string_view rest = bytes.substr(at);
    // These bytes may only look like the start of it.
    BestEffort("read device code", [&] {
      if (IsFatbin(rest)) {
        if (Fatbin fatbin = ConsumeFatbin(rest); !fatbin.empty())
          fatbins.push_back(std::move(fatbin));
        at = bytes.size() - rest.size() - 1;
      } else if (ElfFile::Matches(rest)) {
        if (const ElfFile file(rest); IsCubin(file)) fatbins.push_back(FromCubin(file, rest));
      } else if (rest.starts_with("\n.version ")) {
        const auto header = ReadPtxHeader(rest);
        rest = rest.substr(0, rest.find('\0'));
        if (header) fatbins.push_back(FromPtx(*header, rest));
        at += rest.size() - 1;
      }
    });
  }
}

void ReadDependencies(const ElfFile& file, DeviceCode& code) {
  const ElfFile::Section* dynamic = file.Find(".dynamic");
  const std::string_view table = dynamic != nullptr ? file.Data(*dynamic) : "";
  for (size_t at = 0; at + sizeof(Elf64_Dyn) <= table.size(); at += sizeof(Elf64_Dyn)) {
    const auto entry = ReadAt<Elf64_Dyn>(table, at, "the dynamic section");
    const auto text = [&] {
      return std::string(file.String(dynamic->header.sh_link, entry.d_un.d_val));
    };
    if (entry.d_tag == DT_NEEDED) code.libraries.push_back(text());
    if (entry.d_tag == DT_RUNPATH || (entry.d_tag == DT_RPATH && code.search_path.empty())) {
      code.search_path = text();
      code.search_path_inherited = entry.d_tag == DT_RPATH;
    }
  }
}

DeviceCode ReadHostFile(const ElfFile& file, const Passed& passed) {
  if (file.sections().empty())
    Fail(Code::kInvalid, "its section table was removed, so its device code cannot be found");
  DeviceCode code;
  for (const ElfFile::Section& section : file.sections()) {
    if (section.name == ".nv_fatbin") Append(code.fatbins, ReadFatbins(file.Data(section), passed));
    if (section.name == "__nv_relfatbin")
      Append(code.units, ReadFatbins(file.Data(section), passed));
    if (section.name == ".dynstr" || section.name == ".strtab" ||
        section.name.starts_with(".rodata") || section.name == ".lrodata") {
      code.strings.push_back(file.Data(section).substr(0, kMaxStringBytes));
    }
  }
  if (code.fatbins.empty()) code.fatbins = std::exchange(code.units, {});
  const ElfFile::Section* names = file.Find(file.header().e_type == ET_REL ? ".strtab" : ".dynstr");
  if (code.fatbins.empty() && names != nullptr &&
      Recognize("", std::array{file.Data(*names)}) == System::kTvm) {
    for (const ElfFile::Section& section : file.sections()) {
      if (section.name.ends_with("data")) FindEmbedded(file.Data(section), code.fatbins);
    }
  }
  ReadDependencies(file, code);
  return code;
}

}  // namespace

EntryLabel EntryLabel::Of(const FatbinEntry& entry) {
  if (!entry.has_known_kind()) return {Form::kUnknown};
  return {entry.kind == Kind::kTileIr ? Form::kTileIr : Form::kUsual, entry.target};
}

std::string EntryLabel::ToString() const {
  if (form == Form::kUnknown) return "code of an unknown kind";
  return (form == Form::kTileIr ? "Tile IR for " : "") + target.ToString();
}

bool MayHoldCode(std::string_view start) {
  return ElfFile::Matches(start) || IsFatbin(start) || IsTileIr(start) ||
         (start.contains(".version") && start.contains(".target"));
}

std::optional<DeviceCode> ReadDeviceCode(std::string_view bytes, const Passed& passed) {
  if (IsFatbin(bytes)) return DeviceCode{ReadFatbins(bytes, passed)};
  if (IsTileIr(bytes)) return DeviceCode{{FromTileIr(bytes)}};
  if (ElfFile::Matches(bytes)) {
    if (bytes.size() > EI_CLASS && bytes[EI_CLASS] == ELFCLASS32) return std::nullopt;
    const ElfFile file(bytes);
    if (!IsCubin(file)) return ReadHostFile(file, passed);
    for (const ElfFile::Section& section : file.sections()) {
      if (section.name.starts_with(".text")) file.Data(section);  // Throws if it is cut off.
    }
    return DeviceCode{{FromCubin(file, bytes)}};
  }
  if (const auto header = ReadPtxHeader(bytes)) return DeviceCode{{FromPtx(*header, bytes)}};
  return std::nullopt;
}

bool HoldsNoKernel(const Fatbin& fatbin) {
  const auto may_be_empty = [](const FatbinEntry& entry) {
    return UnpackedSize(entry) <= kEmptyEntryBytes && entry.has_known_kind() &&
           entry.kind != Kind::kLtoIr && entry.codec != Codec::kUnknown;
  };
  const auto is_empty = [](const FatbinEntry& entry) {
    const std::string code = Unpack(entry);
    return entry.kind == Kind::kTileIr ? !HasTileFunctions(code) : KernelSymbols(code).empty();
  };
  return std::ranges::all_of(fatbin, may_be_empty) && std::ranges::all_of(fatbin, is_empty);
}

const FatbinEntry* Smallest(const Fatbin& fatbin) {
  const FatbinEntry* smallest = nullptr;
  for (const FatbinEntry& entry : fatbin) {
    if (entry.codec == Codec::kUnknown || (entry.kind != Kind::kCubin && entry.kind != Kind::kPtx))
      continue;
    if (smallest == nullptr || UnpackedSize(entry) < UnpackedSize(*smallest)) smallest = &entry;
  }
  return smallest;
}

Strings KernelsOf(const Fatbin& fatbin) {
  const FatbinEntry* entry = Smallest(fatbin);
  return entry != nullptr ? KernelSymbols(Unpack(*entry)) : Strings();
}

Strings KernelSymbols(std::string_view code) {
  if (ElfFile::Matches(code)) return CubinKernelSymbols(ElfFile(code));
  Strings symbols;
  for (KernelFacts& kernel : ReadPtx(code).kernels) symbols.push_back(std::move(kernel.symbol));
  return symbols;
}

}  // namespace archd::impl
