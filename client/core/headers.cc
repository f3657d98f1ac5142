#include "client/core/headers.h"

#include <deque>
#include <unordered_set>

#include "common/model/keys.h"
#include "common/model/limits.h"

namespace archd::impl {
namespace {

bool HasFile(Disk& disk, const Root& root, std::string_view path) {
  if (root.memory != nullptr) return root.memory->contains(NormalPath(path));
  return !root.folder.empty() && disk.Look(JoinPath(root.folder, path)).is_file;
}

class Collector {
 public:
  Collector(Disk& disk, const Roots& roots) : disk_(disk), roots_(roots) {}

  void Follow(uint32_t root, std::string_view folder, const std::vector<Include>& includes) {
    for (const Include& include : includes) {
      // The daemon refuses an absolute path if the compile does reach it.
      if (include.name.starts_with('/')) continue;
      const bool beside = !include.angled && Take(root, JoinPath(folder, include.name));
      if (beside && !include.next) continue;
      // The search gives the same for every includer.
      if (!(include.next ? searched_in_all_ : searched_).insert(include.name).second) continue;
      for (uint32_t other = 1; other < roots_.size(); ++other) {
        if (Take(other, include.name) && !include.next) break;
      }
    }
  }

  // Adds the file at `spelt`, if there is one.
  bool Take(uint32_t index, const std::string& spelt) {
    const Root& root = roots_[index];
    if (!HasFile(disk_, root, spelt)) return false;
    const std::string normal = NormalPath(spelt);
    if (normal != spelt) TakeDetour(index, spelt, normal);
    const auto [entry, is_new] = files_.try_emplace(LogicalPath{index, normal}.Joined());
    if (!is_new) return true;
    if (files_.size() > limits::kFiles) {
      Fail(Code::kLimit, "the source reaches more than {} headers, the limit on file count",
           limits::kFiles);
    }
    const FileFacts* facts = nullptr;
    if (root.memory != nullptr) {
      facts = &memory_facts_.emplace_back(FactsOf(ReadHeader(roots_, {entry->first})));
      entry->second.identity = {UINT64_MAX, memory_facts_.size()};
    } else {
      const std::string path = JoinPath(root.folder, normal);
      const FileStamp& stamp = disk_.Look(path).stamp;
      bytes_ += stamp.size;
      if (bytes_ > limits::kSourceBytes) {
        Fail(Code::kLimit, "the source's headers pass the limit of {}",
             FormatSize(limits::kSourceBytes));
      }
      facts = &disk_.Facts(root.folder, path);
      entry->second.identity = {stamp.device, stamp.inode};
      entry->second.stamp = &stamp;
    }
    entry->second.digest = facts->digest;
    implicit_macros_ |= facts->implicit_macros;
    unread_.emplace_back(entry->first, facts);
    return true;
  }

  Headers Finish() {
    while (!unread_.empty()) {
      const auto [path, facts] = unread_.back();
      unread_.pop_back();
      const auto [root, rest] = LogicalPath::Split(path);
      Follow(root, FolderOf(rest), facts->includes);
    }
    Headers headers{{static_cast<uint32_t>(roots_.size() - 1)}};
    std::map<Identity, uint32_t> numbers;
    headers.set.files.reserve(files_.size());
    for (const auto& [path, found] : files_) {
      headers.set.files.push_back(
          {path, found.digest, numbers.emplace(found.identity, numbers.size()).first->second});
    }
    headers.implicit_macros = implicit_macros_;
    MarkCopies(headers.set);
    headers.digest = FileSetDigest(headers.set);
    return headers;
  }

 private:
  using Identity = std::pair<uint64_t, uint64_t>;
  struct Found {
    Digest digest;
    Identity identity;
    const FileStamp* stamp = nullptr;  // Of a file on disk.
  };

  // For #pragma once, gcc takes files of equal content and modification time to be one.
  void MarkCopies(FileSet& set) const {
    struct Seen {
      uint64_t size;
      uint64_t seconds;
      uint32_t identity;
    };
    std::unordered_map<Digest, std::vector<Seen>> by_content(files_.size());
    auto file = set.files.begin();
    for (const auto& [path, found] : files_) {
      File& own = *file++;
      if (found.stamp == nullptr) continue;
      const Seen now{found.stamp->size, found.stamp->mtime_ns / 1'000'000'000, own.identity};
      std::vector<Seen>& alike = by_content[found.digest];
      const auto first = std::ranges::find_if(alike, [&](const Seen& seen) {
        return seen.size == now.size && seen.seconds == now.seconds;
      });
      if (first == alike.end()) {
        alike.push_back(now);
      } else if (first->identity != own.identity && ReadHeader(roots_, own).contains("once")) {
        own.copy_of = first->identity + 1;
      }
    }
  }

  // "a/../b.h" opens on the daemon only if the folder a exists there too.
  void TakeDetour(uint32_t index, const std::string& spelt, const std::string& normal) {
    const Root& root = roots_[index];
    if (root.memory == nullptr && !disk_.Look(JoinPath(root.folder, spelt))
                                       .SameAs(disk_.Look(JoinPath(root.folder, normal)))) {
      Fail(Code::kInvalid,
           "the include {} leaves a symbolic link through '..'; give -I the folder that the link "
           "leads to",
           JoinPath(root.shown, spelt));
    }
    for (size_t at = 0; (at = spelt.find("/../", at + 1)) != std::string::npos;) {
      const std::string folder = NormalPath(spelt.substr(0, at));
      if (!folder.empty() && NameOf(folder) != "..")
        files_.try_emplace(LogicalPath{index, folder}.Joined() + "/");
    }
  }

  Disk& disk_;
  const Roots& roots_;
  std::map<std::string, Found> files_;
  std::vector<std::pair<std::string_view, const FileFacts*>> unread_;
  std::unordered_set<std::string_view> searched_;
  std::unordered_set<std::string_view> searched_in_all_;
  std::deque<FileFacts> memory_facts_;
  uint64_t bytes_ = 0;
  MacroGroups implicit_macros_ = 0;
};

// The daemon chooses these paths, so they are kept to the folders that the user named.
void CheckMayBeSent(const Roots& roots, const Root& root, std::string_view spelt) {
  if (root.memory != nullptr) return;
  const std::string path = NormalPath(JoinPath(RealPath(root.folder), spelt));
  for (const Root& other : roots) {
    const std::string folder = other.folder.empty() ? "" : RealPath(other.folder);
    if (!folder.empty() && IsWithin(path, folder) && !path.substr(folder.size() - 1).contains("/."))
      return;
  }
  Fail(Code::kInvalid,
       "the compile asks for {}, which is hidden or outside the source's folder and the include "
       "folders, and so is not sent. Give its folder with -I",
       JoinPath(root.shown, spelt));
}

}  // namespace

Headers CollectHeaders(Disk& disk, const Roots& roots, const std::vector<Include>& includes,
                       const Strings& extra) {
  Collector collector(disk, roots);
  collector.Follow(0, "", includes);
  for (const std::string& path : extra) {
    const auto [root, rest] = LogicalPath::Split(path);
    collector.Take(root, std::string(rest));
  }
  return collector.Finish();
}

Strings FindPresent(Disk& disk, const Roots& roots, const std::vector<AbsentPaths>& absent) {
  Strings present;
  for (const AbsentPaths& group : absent) {
    const auto [index, head] = LogicalPath::Split(group.head);
    if (index >= roots.size())
      Fail(Code::kInvalid, "a result names a folder that the request does not have");
    const Root& root = roots[index];
    if (root.memory == nullptr) {
      if (root.folder.empty()) continue;
      if (const Disk::Node& node = disk.Look(JoinPath(root.folder, head));
          !node.is_file && !node.is_folder)
        continue;
    }
    for (std::string_view tails = group.tails; !tails.empty();) {
      const std::string_view tail = tails.substr(0, tails.find('\n'));
      tails.remove_prefix(std::min(tail.size() + 1, tails.size()));
      const std::string spelt = std::string(head).append(tail);
      if (!HasFile(disk, root, spelt)) continue;
      CheckMayBeSent(roots, root, spelt);
      present.push_back(LogicalPath{index, spelt}.Joined());
    }
  }
  return present;
}

std::string ReadHeader(const Roots& roots, const File& file) {
  const auto [index, rest] = LogicalPath::Split(file.path);
  const Root& root = roots[index];
  if (root.memory != nullptr) return NormalizeSource(root.memory->find(rest)->second, rest);
  return ReadSource(JoinPath(root.folder, rest));
}

}  // namespace archd::impl
