// Finds the headers that a source may read.
#pragma once

#include "client/core/disk.h"
#include "client/core/request.h"

namespace archd::impl {

// The source's folder, or an include folder.
struct Root {
  std::string shown;                    // As the user wrote it.
  std::string folder;                   // Absolute; empty if nothing on disk belongs to it.
  const MemoryFiles* memory = nullptr;  // Instead of a folder.
};
using Roots = std::vector<Root>;

struct Headers {
  FileSet set;
  Digest digest;
  MacroGroups implicit_macros = 0;  // That any of them spells.
};

// Follows `includes` from root 0, and also takes the logical paths in `extra`, which a compile has
// asked for. Throws kInvalid or kLimit.
Headers CollectHeaders(Disk& disk, const Roots& roots, const std::vector<Include>& includes,
                       const Strings& extra);

// The paths among `absent` that do exist here. Throws kInvalid if one must not be sent.
Strings FindPresent(Disk& disk, const Roots& roots, const std::vector<AbsentPaths>& absent);

// The text to send for a file of the set.
std::string ReadHeader(const Roots& roots, const File& file);

}  // namespace archd::impl
