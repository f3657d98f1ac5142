// Sections and symbols of 64-bit little-endian ELF files: cubins, and the host files around them.
#pragma once

#include <elf.h>

#include "common/base/text.h"

namespace archd::impl {

// A view of bytes that must outlive it. Everything throws kInvalid on a damaged file.
class ElfFile {
 public:
  struct Section {
    std::string_view name;
    Elf64_Shdr header;
  };
  struct Symbol {
    std::string_view name;
    Elf64_Sym entry;
  };

  static bool Matches(std::string_view bytes) { return bytes.starts_with(ELFMAG); }
  explicit ElfFile(std::string_view bytes);

  const Elf64_Ehdr& header() const { return header_; }
  const std::vector<Section>& sections() const { return sections_; }
  const Section* Find(std::string_view name) const;
  std::string_view Data(const Section& section) const;
  // The string at `offset` in the table that is section number `table`.
  std::string_view String(uint64_t table, uint64_t offset) const;
  // In table order, so that an index into the result is a symbol number.
  std::vector<Symbol> Symbols() const;

 private:
  std::string_view bytes_;
  Elf64_Ehdr header_;
  std::vector<Section> sections_;
};

}  // namespace archd::impl
