#include "common/base/paths.h"

#include <filesystem>

#include "common/base/text.h"

namespace archd::impl {

std::string RealPath(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::canonical(path, ignored).string();
}

std::string AbsolutePath(const std::string& path) {
  if (path.starts_with('/')) return path;
  return JoinPath(std::filesystem::current_path().string(), path);
}

std::string NormalPath(std::string_view path) {
  const bool absolute = path.starts_with('/');
  std::vector<std::string_view> kept;
  for (const std::string_view part : Split(path, "/")) {
    if (part == ".." && !kept.empty() && kept.back() != "..") {
      kept.pop_back();
    } else if (part != "." && !(part == ".." && absolute)) {
      kept.push_back(part);
    }
  }
  std::string normal = absolute ? "/" : "";
  for (const std::string_view part : kept) normal.append(part).push_back('/');
  if (!kept.empty()) normal.pop_back();
  return normal;
}

std::string_view FolderOf(std::string_view path) {
  const size_t slash = path.rfind('/');
  return slash == std::string_view::npos ? "" : path.substr(0, std::max<size_t>(slash, 1));
}

std::string_view NameOf(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string JoinPath(std::string_view folder, std::string_view name) {
  std::string path(folder);
  if (!path.empty() && path.back() != '/') path += '/';
  return path.append(name);
}

bool IsWithin(std::string_view path, std::string_view folder) {
  return Consume(path, folder) && (path.empty() || path[0] == '/' || folder == "/");
}

std::string ExpandFolders(
    std::string_view text, std::string_view open, std::string_view close,
    const std::function<std::optional<std::string>(std::optional<uint64_t> number)>& spell) {
  std::string result;
  for (size_t at = 0; (at = text.find(open)) != std::string_view::npos;) {
    result += text.substr(0, at);
    text.remove_prefix(at + open.size());
    std::string_view rest = text;
    const std::optional<uint64_t> number = ParseNumber(ConsumeWhile(rest, IsDigit));
    const std::optional<std::string> folder = Consume(rest, close) ? spell(number) : std::nullopt;
    result += folder ? *folder : open;
    if (folder) text = rest;
  }
  return result.append(text);
}

}  // namespace archd::impl
