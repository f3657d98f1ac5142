// The names of files.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace archd::impl {

// Empty if `path` does not exist.
std::string RealPath(const std::string& path);
std::string AbsolutePath(const std::string& path);
// Drops "." and empty components, and each "name/..". Does not look at the disk.
std::string NormalPath(std::string_view path);
// Absolute and normal.
inline std::string FullPath(const std::string& path) { return NormalPath(AbsolutePath(path)); }
// "" for a bare name, "/" for a name at the top.
std::string_view FolderOf(std::string_view path);
std::string_view NameOf(std::string_view path);
// `name` alone if `folder` is empty.
std::string JoinPath(std::string_view folder, std::string_view name);
// Whether `path` is `folder` or lies in it; both must be normal.
bool IsWithin(std::string_view path, std::string_view folder);

// What is shared between hosts names a folder by a number, between the marks `open` and `close`.
// This puts in what `spell` gives for each, and leaves the mark where that is nothing.
std::string ExpandFolders(
    std::string_view text, std::string_view open, std::string_view close,
    const std::function<std::optional<std::string>(std::optional<uint64_t> number)>& spell);

}  // namespace archd::impl
