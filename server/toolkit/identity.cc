#include "server/toolkit/identity.h"

#include <fcntl.h>
#include <sys/inotify.h>
#include <unistd.h>

#include <filesystem>
#include <set>

#include "common/base/log.h"
#include "common/base/socket.h"
#include "common/model/digest_table.h"
#include "common/model/recipe.h"

namespace archd::impl {
ToolkitIdentity::ToolkitIdentity(const ToolkitFiles& files, const std::string& memo_path)
    : changes_(inotify_init1(IN_CLOEXEC | IN_NONBLOCK)) {
  using enum DigestTable::Kind;
  DigestTable table(memo_path);
  const auto digest_of = [&](const std::string& path, DigestTable::Kind kind,
                             const FileStamp& stamp) {
    return table.Of(AT_FDCWD, path.c_str(), kind, stamp).value_or(Digest());
  };
  for (const auto& [role, path] : files.binaries) {
    WatchWayTo(path);
    const auto stamp = FileStamp::Of(path);
    if (!stamp) Fail(Code::kUnsupported, "{} is missing", path);
    binaries_.emplace_back(path, stamp);
    parts_.push_back({role, digest_of(path, kProgram, *stamp)});
  }
  for (const std::string& path : files.wrappers) {
    WatchWayTo(path);
    binaries_.emplace_back(path, FileStamp::Of(path));
  }
  const ToolkitLayout& layout = files.layout;
  parts_.push_back({"wrappers' options", KeyBuilder("wrappers")
                                             .AddEach("before nvcc's", layout.nvcc_before)
                                             .AddEach("after nvcc's", layout.nvcc_after)
                                             .AddEach("before the host's", layout.host_before)
                                             .AddEach("after the host's", layout.host_after)
                                             .AddEach("variable", layout.variables)
                                             .Finish()});
  for (const auto& [role, folders] : {std::pair("toolkit headers", &files.layout.include_folders),
                                      std::pair("system headers", &files.system_header_folders)}) {
    KeyBuilder tree("headers");
    trees_.emplace_back(*folders, Walk(*folders, true,
                                       [&](const std::string& path, const std::string& name,
                                           const FileStamp& stamp) {
                                         tree.Add(name, digest_of(path, kSource, stamp));
                                       }));
    parts_.push_back({role, tree.Finish()});
  }

  KeyBuilder key("toolkit");
  key.Add("recipe", kKernelRecipeVersion);
  for (const ToolkitPart& part : parts_) key.Add(part.role, part.digest);
  digest_ = key.Finish();
  if (!all_watched_) {
    Log(Level::kWarn, "slow toolkit checks",
        {{"reason", "too few inotify watches or instances; raise fs.inotify.max_user_watches"}});
  }
}

void ToolkitIdentity::Watch(const std::string& path, uint32_t events) const {
  events |= IN_DELETE_SELF | IN_MOVE_SELF | IN_MASK_ADD;
  if (inotify_add_watch(changes_.get(), path.c_str(), events) < 0 && errno != ENOENT &&
      errno != EACCES) {
    all_watched_ = false;
  }
}

// The file, and every folder and symbolic link that leads to it.
void ToolkitIdentity::WatchWayTo(const std::string& path, int links_left) const {
  for (std::string step = path; step.size() > 1; step = std::string(FolderOf(step))) {
    std::error_code not_a_link;
    const std::string target = std::filesystem::read_symlink(step, not_a_link);
    // Replacing a file or a link changes its count of names, which is an attribute.
    Watch(step, IN_DONT_FOLLOW | (not_a_link && IsFolder(step) ? 0 : IN_MODIFY | IN_ATTRIB));
    if (!not_a_link && links_left > 0) {
      WatchWayTo(target.starts_with('/') ? target : JoinPath(FolderOf(step), target),
                 links_left - 1);
    }
  }
}

Digest ToolkitIdentity::Walk(const Strings& folders, bool watch, const Visitor& visit) const {
  KeyBuilder stamps("stamps");
  std::set<std::pair<dev_t, ino_t>> entered;
  const std::function<void(const std::string&, const std::string&)> walk =
      [&](const std::string& path, const std::string& name) {
        struct stat status{};
        if (lstat(path.c_str(), &status) != 0) return;
        const bool is_link = S_ISLNK(status.st_mode);
        if (is_link && stat(path.c_str(), &status) != 0) return;
        if (S_ISDIR(status.st_mode) && entered.emplace(status.st_dev, status.st_ino).second) {
          if (watch) Watch(path, IN_MODIFY | IN_CREATE | IN_DELETE | IN_MOVE);
          for (const std::string& entry : ListFolder(path))
            walk(JoinPath(path, entry), JoinPath(name, entry));
        } else if (S_ISREG(status.st_mode)) {
          if (watch && is_link) WatchWayTo(path);
          const FileStamp stamp = FileStamp::From(status);
          stamps.Add(name, stamp.inode).Add("changed", stamp.ctime_ns);
          if (visit) visit(path, name, stamp);
        }
      };
  for (size_t i = 0; i < folders.size(); ++i) walk(folders[i], std::to_string(i));
  return stamps.Finish();
}

bool ToolkitIdentity::Unchanged(Scrutiny scrutiny) const {
  if (IsReadable(changes_)) return false;
  if (!all_watched_) scrutiny = Scrutiny::kEverything;
  const auto same_binary = [](const auto& binary) {
    return FileStamp::Of(binary.first) == binary.second;
  };
  const auto same_tree = [&](const auto& tree) {
    return Walk(tree.first, false, nullptr) == tree.second;
  };
  return (scrutiny < Scrutiny::kBinaries ||
          std::all_of(binaries_.begin(), binaries_.end(), same_binary)) &&
         (scrutiny < Scrutiny::kEverything || std::all_of(trees_.begin(), trees_.end(), same_tree));
}

}  // namespace archd::impl
