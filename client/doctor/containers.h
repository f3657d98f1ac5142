// Files that hold other files: static archives, and wheels or other zip files.
#pragma once

#include <functional>

#include "common/base/files.h"

namespace archd::impl {

inline bool IsArchive(std::string_view bytes) {
  return bytes.starts_with("!<arch>\n") || bytes.starts_with("!<thin>\n");
}
inline bool IsZip(std::string_view bytes) { return bytes.starts_with("PK\3\4"); }

struct ArchiveMember {
  std::string name;
  std::optional<std::string_view> bytes;  // Empty in a thin archive, where `name` is a path.
};
// Throws kInvalid.
std::vector<ArchiveMember> ReadArchive(std::string_view bytes);

// Unpacks each member whose start `wanted` accepts into a nameless temporary file. Throws kInvalid
// or kLimit.
void ForEachZipMember(const std::string& path,
                      const std::function<bool(std::string_view start)>& wanted,
                      const std::function<void(const std::string& name, const Fd& file)>& visit);

}  // namespace archd::impl
