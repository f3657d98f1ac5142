#include "server/compile/pch_cache.h"

#include <algorithm>

namespace archd::impl {

PchCache::Entry* PchCache::Find(const Digest& family, const Task& task) {
  for (auto [next, end] = entries_.equal_range(family); next != end; ++next) {
    Entry& entry = next->second;
    if (!entry.header->Suits(task)) continue;
    entry.last_use = ++uses_;
    return &entry;
  }
  return nullptr;
}

bool PchCache::Add(const Digest& family, Entry entry) {
  if (entry.header->bytes > max_bytes_) return false;
  entry.last_use = ++uses_;
  entries_.emplace(family, std::move(entry));
  while (bytes() > max_bytes_) {
    entries_.erase(std::ranges::min_element(entries_, {},
                                            [](const auto& one) { return one.second.last_use; }));
  }
  return true;
}

void PchCache::Remove(const std::function<bool(const Entry&)>& matches) {
  std::erase_if(entries_, [&](const auto& one) { return matches(one.second); });
}

uint64_t PchCache::bytes() const {
  uint64_t total = 0;
  for (const auto& [family, entry] : entries_) total += entry.header->bytes;
  return total;
}

}  // namespace archd::impl
