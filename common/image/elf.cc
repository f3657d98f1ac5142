#include "common/image/elf.h"

#include "common/image/bytes.h"

namespace archd::impl {

ElfFile::ElfFile(std::string_view bytes)
    : bytes_(bytes), header_(ReadAt<Elf64_Ehdr>(bytes, 0, "the ELF header")) {
  if (!Matches(bytes) || header_.e_ident[EI_CLASS] != ELFCLASS64 ||
      header_.e_ident[EI_DATA] != ELFDATA2LSB) {
    Fail(Code::kInvalid, "not a 64-bit little-endian ELF file");
  }
  if (header_.e_shoff == 0) return;
  // Counts that overflow the header are kept in the first section.
  const auto first = ReadAt<Elf64_Shdr>(bytes, header_.e_shoff, "the section table");
  const uint64_t count = header_.e_shnum != 0 ? header_.e_shnum : first.sh_size & UINT32_MAX;
  const uint64_t names = header_.e_shstrndx != SHN_XINDEX ? header_.e_shstrndx : first.sh_link;
  const std::string_view table =
      Slice(bytes, header_.e_shoff, count * sizeof first, "the section table");
  sections_.reserve(count);
  for (uint64_t i = 0; i < count; ++i) {
    sections_.push_back({{}, ReadAt<Elf64_Shdr>(table, i * sizeof first, "a section")});
  }
  for (Section& section : sections_) section.name = String(names, section.header.sh_name);
}

const ElfFile::Section* ElfFile::Find(std::string_view name) const {
  for (const Section& section : sections_) {
    if (section.name == name) return &section;
  }
  return nullptr;
}

std::string_view ElfFile::Data(const Section& section) const {
  if (section.header.sh_type == SHT_NOBITS) return {};
  return Slice(bytes_, section.header.sh_offset, section.header.sh_size, "a section");
}

std::string_view ElfFile::String(uint64_t table, uint64_t offset) const {
  if (table >= sections_.size()) Fail(Code::kInvalid, "damaged: a string table is missing");
  const std::string_view strings = Data(sections_[table]);
  Slice(strings, offset, 0, "a name");
  return strings.substr(offset, strings.find('\0', offset) - offset);
}

std::vector<ElfFile::Symbol> ElfFile::Symbols() const {
  std::vector<Symbol> symbols;
  const Section* section = Find(".symtab");
  const std::string_view table = section != nullptr ? Data(*section) : "";
  for (size_t at = 0; at + sizeof(Elf64_Sym) <= table.size(); at += sizeof(Elf64_Sym)) {
    const auto entry = ReadAt<Elf64_Sym>(table, at, "a symbol");
    symbols.push_back({String(section->header.sh_link, entry.st_name), entry});
  }
  return symbols;
}

}  // namespace archd::impl
