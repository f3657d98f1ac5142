#include "client/core/disk.h"

#include <fcntl.h>

#include <filesystem>

#include "common/model/limits.h"

namespace archd::impl {
FileFacts FactsOf(std::string_view text) {
  return {Digest::Of(text), ScanIncludes(text), ImplicitMacrosIn(text)};
}

std::string NormalizeSource(std::string text, std::string_view name) {
  if (text.size() > limits::kFileBytes) {
    Fail(Code::kLimit, "{} has {}; the limit on file size is {}", name, FormatSize(text.size()),
         FormatSize(limits::kFileBytes));
  }
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    Fail(Code::kInvalid,
         "{} is saved as UTF-16, which CUDA's compilers cannot read; save it as UTF-8", name);
  }
  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
  if (text.contains('\r')) {
    text = ReplaceAll(text, "\r\n", "\n");
    std::replace(text.begin(), text.end(), '\r', '\n');
  }
  return text;
}

std::string ReadSource(const std::string& path) {
  return NormalizeSource(ReadFile(path, limits::kFileBytes), path);
}

Disk::Disk(std::string memo_folder) : memo_folder_(std::move(memo_folder)) {
  std::error_code removed;  // Absolute paths work all the same.
  working_folder_ = std::filesystem::current_path(removed);
}

std::optional<struct stat> Disk::StatusOf(const std::string& path) {
  const std::string folder(FolderOf(path));
  if (path.empty()) return std::nullopt;
  if (folder.empty() || folder == path) return status_.Of(AT_FDCWD, path.c_str());
  if (const auto known = nodes_.find(folder); known != nodes_.end() && !known->second.is_folder)
    return std::nullopt;
  if (const auto status = status_.Of(AT_FDCWD, path.c_str())) return status;
  // A remote file system also remembers that a name was absent.
  const Node& parent = Look(folder);
  if (!parent.is_folder || !status_.IsRemote(parent.stamp.device)) return std::nullopt;
  return FreshStatus::ByOpening(AT_FDCWD, path.c_str());
}

const Disk::Node& Disk::Look(const std::string& path) {
  if (const auto known = nodes_.find(path); known != nodes_.end()) return known->second;
  Node node;
  if (const auto status = StatusOf(path))
    node = {S_ISREG(status->st_mode), S_ISDIR(status->st_mode), FileStamp::From(*status)};
  return nodes_.try_emplace(path, node).first->second;
}

const FileFacts& Disk::Facts(const std::string& root, const std::string& path) {
  auto memo = memos_.find(root);
  if (memo == memos_.end()) {
    const std::string storage =
        memo_folder_.empty() ? "" : Format("{}/memo-{}", memo_folder_, Digest::Of(root).Short());
    memo = memos_.try_emplace(root, storage).first;
  }
  return memo->second.Get(path, Look(path).stamp);
}

std::string Disk::Absolute(std::string_view path) const {
  return JoinPath(path.starts_with('/') ? "" : working_folder_, path);
}

size_t Disk::SaveMemos() {
  size_t bytes = 0;
  for (auto& [root, memo] : memos_) bytes += memo.Save();
  return bytes;
}

}  // namespace archd::impl
