// One precompiled header, and what it was made from.
#pragma once

#include "server/compile/prefix.h"

namespace archd::impl {

// Its file is deleted with the last reference.
struct PrecompiledHeader {
  // Binds late as many of `late_bound` as the prefix allows. Throws.
  static std::shared_ptr<const PrecompiledHeader> Build(const Prefix& prefix, const Task& task,
                                                        const std::string& text,
                                                        MacroNames late_bound, bool idle_priority,
                                                        const std::string& scratch_folder);
  ~PrecompiledHeader();

  // NVRTC does not notice an edited header, so this does: every file of the client's that the
  // header read is unchanged, and none that it missed has appeared.
  bool Suits(const Task& task) const;

  // NVRTC remembers #pragma once across a precompiled header by spelling alone. True if a compile
  // that used this header read one of its files under another name, and so perhaps twice.
  bool WasReadAgain(const JobFolder& folder, const std::vector<Lookup>& later) const;

  // The messages of a plain compile, from those of one that used this header.
  std::string WholeLog(std::string_view later) const;

  std::string path;
  uint64_t bytes = 0;
  uint64_t peak_bytes = 0;  // The memory that making it took.
  MacroNames late_bound;
  Strings options;  // With the late-bound values taken out.
  std::vector<Lookup> lookups;
  std::string log;
  std::vector<File> read;  // With every other path to each of them.
  Strings absent;          // Logical and normal.
};

}  // namespace archd::impl
