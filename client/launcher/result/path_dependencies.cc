#include "client/launcher/result/path_dependencies.h"

#include "common/image/elf.h"
#include "common/image/ptx.h"
#include "common/image/tile_ir.h"

namespace archd::impl::launcher {
namespace {

// Whether `folder` is in the code, other than in an assert. A constant expression can turn a path
// into anything, but assert passes it on whole, so the output shows whether that one is used.
bool IsInCode(std::string_view text, std::string_view folder) {
  for (size_t at = 0; (at = text.find(folder)) != std::string_view::npos;) {
    text.remove_prefix(at + folder.size());
    std::string_view rest = text.substr(std::min(text.find('"'), text.size()));
    if (!Consume(rest, "\", ") || ConsumeWhile(rest, IsDigit).empty() ||
        !rest.starts_with(", __extension__ __PRETTY_FUNCTION__)"))
      return true;
  }
  return false;
}

// gcc puts line markers between the tokens of a system header's macro.
std::string JoinCode(const std::vector<Passage>& passages) {
  std::string code;
  for (const Passage& passage : passages) {
    const std::string_view text = Trim(passage.text);
    if (code.ends_with(',')) code += ' ';
    code += text;
  }
  return code;
}

// These give the compiler proper the name of any file, from the line markers.
bool AsksForFileNames(const NvccCall& call, const std::vector<Passage>& passages) {
  const std::string toolkit = RealPath(call.compilers.toolkit);
  return std::ranges::any_of(passages, [&](const Passage& passage) {
    const bool defines_it = NameOf(passage.file).contains("source_location") ||
                            IsWithin(passage.file, toolkit) ||
                            IsWithin(passage.file, call.compilers.toolkit);
    return !defines_it &&
           (ScanFor(passage.text, "source_location") || ScanFor(passage.text, "__builtin_FILE"));
  });
}

// nvcc tells the modules of a program apart by an id with a hash of the source's path. A copy of
// the source that hit would get the same id, and the two could not be linked together. That is no
// loss if they define a symbol that clashes anyway.
bool NeedsOwnId(const NvccCall& call, const Evidence& evidence) {
  if (call.arguments.host_lto) return true;
  if (evidence.module_id.empty()) return false;
  // Mangled names hold the id without its leading underscore.
  const std::string_view id = std::string_view(evidence.module_id).substr(1);
  const bool in_device_code =
      std::ranges::any_of(evidence.ptx, [&](const auto& ptx) { return ScanFor(ptx, id); });
  bool exported = call.arguments.relocatable && (in_device_code || evidence.ptx.empty());
  if (call.arguments.mode != Mode::kObject) return exported;
  for (const auto& [name, entry] : ElfFile(evidence.output).Symbols()) {
    if (ELF64_ST_BIND(entry.st_info) == STB_LOCAL || entry.st_shndx == SHN_UNDEF) continue;
    if (name.contains(id)) {
      exported = true;
    } else if (ELF64_ST_BIND(entry.st_info) == STB_GLOBAL && entry.st_shndx != SHN_COMMON) {
      return false;
    }
  }
  return exported;
}

}  // namespace

Manifest::PathDependencies FindPathDependencies(const NvccCall& call, const Evidence& evidence) {
  const Strings& folders = call.remapper.folders();
  const bool compiles = call.arguments.mode != Mode::kDependencies;
  const bool names_files = compiles && (call.arguments.names_files || call.maps_part_of_a_root ||
                                        AsksForFileNames(call, evidence.passages));
  const std::string code = compiles ? JoinCode(evidence.passages) : "";
  std::vector<bool> pinned(folders.size());
  for (size_t root = 0; root < folders.size(); ++root) {
    const std::string& folder = folders[root];
    if (folder.empty()) continue;
    const std::string decimal = PtxBytes(folder);
    const auto in_ptx = [&](const std::string& ptx) {
      return ScanFor(ptx, decimal) || Mentions(ptx, folder) ||
             (IsTileIr(ptx) && ScanFor(ptx, folder));  // Its strings have nothing between them.
    };
    const auto has_file = [&](const Passage& passage) { return IsWithin(passage.file, folder); };
    pinned[root] = Mentions(call.literal_text, folder) || IsInCode(code, folder) ||
                   Mentions(evidence.output, folder) || std::ranges::any_of(evidence.ptx, in_ptx) ||
                   (names_files && std::ranges::any_of(evidence.passages, has_file));
  }
  // An absolute #include leads to this checkout from every other.
  for (const std::string& path : evidence.sources) {
    if (path.starts_with("/usr/include/")) continue;
    const std::string text = TryReadFile(path).value_or("");
    for (size_t root = 0; root < folders.size(); ++root)
      pinned[root] = pinned[root] || Mentions(text, folders[root]);
  }

  Manifest::PathDependencies pins;
  for (uint32_t root = 0; root < folders.size(); ++root) {
    if (pinned[root]) pins.roots.push_back(root);
  }
  pins.working_folder = call.base.holds_working_folder()
                            ? Mentions(evidence.output, call.base.real()) && call.base.real() != "/"
                            : compiles && call.arguments.names_files;
  pins.identity = compiles && NeedsOwnId(call, evidence);
  return pins;
}

}  // namespace archd::impl::launcher
