#include <elf.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <tuple>

#include "tests/fake_driver/fake_driver.h"

namespace fake {
namespace {

template <class T>
T At(const char* bytes, size_t offset) {
  T value;
  std::memcpy(static_cast<void*>(&value), bytes + offset, sizeof value);
  return value;
}

int DriverForPtx(int major, int minor) {
  if (major == 8 && minor > 5) ++minor;  // CUDA 12.6 brought no new ISA.
  return (major + 4) * 1000 + minor * 10;
}

// Like the real driver, this is told no length, and trusts the header.
bool ReadCubin(const char* image, Entry& entry) {
  const auto header = At<Elf64_Ehdr>(image, 0);
  if (header.e_machine != 190 ||
      At<Elf64_Shdr>(image, header.e_shoff + sizeof(Elf64_Shdr)).sh_type != SHT_STRTAB)
    return false;
  entry.payload.assign(image, std::max(header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr),
                                       header.e_phoff + header.e_phnum * sizeof(Elf64_Phdr)));
  const bool old_layout = header.e_ident[EI_ABIVERSION] < 8;
  entry.sm = static_cast<int>((old_layout ? header.e_flags : header.e_flags >> 8) & 0xff);
  const size_t release = entry.payload.find(", release ");
  entry.version = 1000 * (old_layout ? static_cast<int>(header.e_version / 10)
                                     : std::stoi(entry.payload.substr(release + 10, 2)));
  if ((old_layout && (header.e_flags & 0x800) != 0) ||
      entry.payload.find("sm_" + std::to_string(entry.sm) + "a") != std::string::npos)
    entry.suffix = 'a';
  return true;
}

bool ReadPtx(const char* image, Entry& entry) {
  const char* version = std::strstr(image, ".version ");
  const char* target = std::strstr(image, ".target sm_");
  if (version == nullptr || target == nullptr) return false;
  char* end = nullptr;
  entry = {true, static_cast<int>(std::strtol(target + 11, &end, 10))};
  entry.suffix = *end == 'a' || *end == 'f' ? *end : '\0';
  entry.version = DriverForPtx(version[9] - '0', version[11] - '0');
  entry.payload = image;
  return true;
}

bool Suits(const Entry& entry, int sm) {
  if (entry.suffix == 'a') return entry.sm == sm;
  return entry.sm <= sm && ((entry.is_ptx && entry.suffix == 0) || entry.sm / 10 == sm / 10);
}

}  // namespace

CUresult ReadImage(const char* image, std::vector<Entry>& entries) {
  if (At<uint32_t>(image, 0) == 0x466243B1)
    image = At<const char*>(image, 8);  // The runtime's wrapper.
  if (At<uint32_t>(image, 0) != 0xBA55ED50) {
    const bool valid = (std::strncmp(image, ELFMAG, SELFMAG) == 0 ? ReadCubin : ReadPtx)(
        image, entries.emplace_back());
    return valid ? CUDA_SUCCESS : CUDA_ERROR_INVALID_IMAGE;
  }
  for (const char *at = image + 16, *end = at + At<uint64_t>(image, 8); at < end;
       at += At<uint32_t>(at, 4) + At<uint64_t>(at, 8)) {
    const auto kind = At<uint16_t>(at, 0);
    const auto flags = At<uint64_t>(at, 40);
    if (At<uint32_t>(at, 4) == 0) return CUDA_ERROR_INVALID_IMAGE;
    if (kind > 2) continue;
    Entry entry{.compressed = At<uint32_t>(at, 16) != 0};
    const char* payload = at + At<uint32_t>(at, 4);
    if (!entry.compressed && !(kind == 1 ? ReadPtx : ReadCubin)(payload, entry))
      return CUDA_ERROR_INVALID_IMAGE;
    entry.is_ptx = kind == 1;
    entry.sm = At<int>(at, 28);
    entry.suffix = (flags & 0x100000) != 0 ? 'a' : (flags & 0x200000) != 0 ? 'f' : '\0';
    if (entry.is_ptx) entry.version = DriverForPtx(At<uint16_t>(at, 26), At<uint16_t>(at, 24));
    if (!entry.is_ptx && entry.sm < 100 && At<uint16_t>(at, 24) == 8) entry.version = 13000;
    if ((flags & 0x8000) != 0) entry.version = std::max(entry.version, 12040);  // zstd.
    entries.push_back(entry);
  }
  return CUDA_SUCCESS;
}

CUresult Choose(const std::vector<Entry>& entries, int sm, int driver, const Entry*& chosen) {
  const auto rank = [](const Entry& entry) {
    return std::tuple(!entry.is_ptx, entry.sm, entry.suffix != 0);
  };
  chosen = nullptr;
  for (const Entry& entry : entries) {
    if (Suits(entry, sm) && (chosen == nullptr || rank(entry) > rank(*chosen))) chosen = &entry;
  }
  if (chosen == nullptr) return CUDA_ERROR_NO_BINARY_FOR_GPU;
  if (chosen->is_ptx && std::getenv("CUDA_DISABLE_PTX_JIT") != nullptr)
    return CUDA_ERROR_JIT_COMPILATION_DISABLED;
  if (chosen->version <= driver) return CUDA_SUCCESS;
  return chosen->is_ptx ? CUDA_ERROR_UNSUPPORTED_PTX_VERSION : CUDA_ERROR_INVALID_IMAGE;
}

bool Defines(const Entry& entry, const std::string& symbol) {
  return entry.compressed ||
         entry.payload.find(entry.is_ptx ? " " + symbol : '\0' + symbol + '\0') !=
             std::string::npos;
}

}  // namespace fake
