#include "common/wrapper/recognize.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <initializer_list>
#include <string_view>

namespace archd::impl {
namespace {

// A string constant that only that compiler has. Here each ends in a space in place of its NUL, so
// that archd's own programs do not pass for compilers.
constexpr std::string_view kNvccMark = "_NVVM_BRANCH_ ";
constexpr std::string_view kGccMark = "cpp_unique_options ";
constexpr std::string_view kClangMark = "CCC_OVERRIDE_OPTIONS ";

std::string_view From(std::string_view bytes, uint64_t offset) {
  return offset < bytes.size() ? bytes.substr(offset) : std::string_view();
}

// Zeros past the end.
template <class T>
T Load(std::string_view bytes, uint64_t offset) {
  T value{};
  From(bytes, offset).copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

std::string_view Constants(std::string_view file) {
  if (!file.starts_with(ELFMAG)) return {};
  const auto header = Load<Elf64_Ehdr>(file, 0);
  const auto section = [&](uint64_t number) {
    return Load<Elf64_Shdr>(file, header.e_shoff + number * sizeof(Elf64_Shdr));
  };
  const std::string_view names = From(file, section(header.e_shstrndx).sh_offset);
  for (uint64_t number = 0; number < header.e_shnum; ++number) {
    const Elf64_Shdr one = section(number);
    if (From(names, one.sh_name).starts_with({".rodata", sizeof ".rodata"}))
      return From(file, one.sh_offset).substr(0, one.sh_size);
  }
  return {};
}

bool HasString(std::string_view constants, std::string_view mark) {
  mark.remove_suffix(1);
  while (!constants.empty()) {
    const void* found = memmem(constants.data(), constants.size(), mark.data(), mark.size());
    if (found == nullptr) break;
    constants.remove_prefix(static_cast<const char*>(found) - constants.data() + mark.size());
    if (constants.starts_with('\0')) return true;
  }
  return false;
}

bool HasAnyMark(const char* path, std::initializer_list<std::string_view> marks) {
  const int file = openat(AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  const auto size = static_cast<size_t>(lseek(file, 0, SEEK_END));
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
  close(file);
  if (start == MAP_FAILED) return false;
  const std::string_view constants = Constants({static_cast<const char*>(start), size});
  bool found = false;
  for (const std::string_view mark : marks) found = found || HasString(constants, mark);
  munmap(start, size);
  return found;
}

}  // namespace

bool IsRealNvcc(const char* path) { return HasAnyMark(path, {kNvccMark}); }

bool IsRealHostCompiler(const char* path) { return HasAnyMark(path, {kGccMark, kClangMark}); }

}  // namespace archd::impl
