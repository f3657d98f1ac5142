#include "client/doctor/links.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "common/image/elf.h"

namespace archd::impl {
namespace {

// What a fatbin defines. Of PTX, only the kernels are read.
Strings Definitions(const Fatbin& fatbin) {
  const auto cubin = std::ranges::find(fatbin, FatbinEntry::Kind::kCubin, &FatbinEntry::kind);
  const std::string code = cubin != fatbin.end() ? Unpack(*cubin) : "";
  if (code.empty()) return KernelsOf(fatbin);
  Strings names;
  for (const auto& [name, entry] : ElfFile(code).Symbols()) {
    const int type = ELF64_ST_TYPE(entry.st_info);
    if (entry.st_shndx != SHN_UNDEF && (type == STT_FUNC || type == STT_OBJECT))
      names.emplace_back(name);
  }
  return names;
}

}  // namespace

const Links::Grouping& Links::Groups() {
  if (groups_) return *groups_;
  std::unordered_set<std::string> kernels;
  for (const Fatbin& unit : code_.units) {
    for (std::string& kernel : KernelsOf(unit)) kernels.insert(std::move(kernel));
  }
  Grouping groups;
  for (const Fatbin& fatbin : code_.fatbins) {
    if (!kernels.empty() && std::ranges::any_of(KernelsOf(fatbin), [&](const std::string& kernel) {
          return kernels.contains(kernel);
        }))
      groups[&fatbin];
  }
  if (groups.size() < 2) return groups_.emplace(std::move(groups));

  std::unordered_multimap<std::string, const Fatbin*> homes;
  for (const auto& [link, units] : groups) {
    for (std::string& name : Definitions(*link)) homes.emplace(std::move(name), link);
  }
  // A unit that the link dropped whole stays with its neighbour.
  const Fatbin* home = groups.begin()->first;
  for (const Fatbin& unit : code_.units) {
    std::map<const Fatbin*, size_t> votes;
    for (const std::string& name : Definitions(unit)) {
      for (auto [entry, end] = homes.equal_range(name); entry != end; ++entry)
        ++votes[entry->second];
    }
    for (const auto& [link, count] : votes) {
      if (!votes.contains(home) || count > votes.at(home)) home = link;
    }
    groups[home].push_back(unit);
  }
  return groups_.emplace(std::move(groups));
}

const std::vector<Fatbin>& Links::UnitsOf(const Fatbin& fatbin) {
  static const std::vector<Fatbin> none;
  if (Groups().size() < 2) return code_.units;
  return IsLink(fatbin) ? Groups().at(&fatbin) : none;
}

}  // namespace archd::impl
