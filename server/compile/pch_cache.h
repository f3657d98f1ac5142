// The precompiled headers that a daemon has, kept to a size by dropping the least recently used.
#pragma once

#include <unordered_map>

#include "server/compile/precompiled_header.h"

namespace archd::impl {

// Not thread-safe.
class PchCache {
 public:
  struct Entry {
    std::string name_space;
    std::shared_ptr<const PrecompiledHeader> header;
    std::set<Digest> refused;  // The sources that could not use it.
    uint64_t last_use = 0;
  };

  explicit PchCache(uint64_t max_bytes) : max_bytes_(max_bytes) {}

  // The header of this family (prefix.h) that suits the task, or null. This counts as a use.
  Entry* Find(const Digest& family, const Task& task);
  // False for a header that is larger than the cache.
  bool Add(const Digest& family, Entry entry);
  void Remove(const std::function<bool(const Entry&)>& matches);

  uint64_t bytes() const;
  uint64_t max_bytes() const { return max_bytes_; }

 private:
  const uint64_t max_bytes_;
  std::unordered_multimap<Digest, Entry> entries_;
  uint64_t uses_ = 0;
};

}  // namespace archd::impl
