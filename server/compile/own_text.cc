#include "server/compile/own_text.h"

#include <algorithm>
#include <unordered_set>

namespace archd::impl {
namespace {

// A library's folder is known by a header that all its others include.
Strings LibraryFolders(const FileSet& files) {
  constexpr auto kMarks = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"/cutlass/", "detail/helper_macros.hpp"},
      {"/cute/", "config.hpp"},
      {"/cub/", "util_namespace.cuh"},
      {"/thrust/", "detail/config/config.h"},
      {"/cuda/", "__cccl_config"},
      {"/nv/", "detail/__target_macros"},
  });
  Strings folders;
  for (const File& file : files.files) {
    for (const auto& [folder, mark] : kMarks) {
      if (!file.path.ends_with(mark)) continue;
      std::string start = file.path.substr(0, file.path.size() - mark.size());
      if (start.ends_with(folder)) folders.push_back(std::move(start));
    }
  }
  return folders;
}

}  // namespace

Vocabulary OwnVocabulary(const Task& task, std::string_view text) {
  Vocabulary own;
  own.AddSource(text);
  for (const std::string& expression : task.action.expressions) own.AddSource(expression);
  for (std::string_view option : task.action.options) {
    if (Consume(option, kDefineOption) || Consume(option, kUndefineOption))
      own.AddDirective(Format("define {}", option));
  }
  const Strings libraries = LibraryFolders(*task.files);
  std::unordered_set<Digest> seen;
  for (const File& file : task.files->files) {
    const auto holds_it = [&](const std::string& folder) { return file.path.starts_with(folder); };
    if (!file.is_folder() && std::ranges::none_of(libraries, holds_it) &&
        seen.insert(file.digest).second)
      own.AddSource(task.read(file.digest));
  }
  return own;
}

}  // namespace archd::impl
