#include "client/core/disk.h"

#include <filesystem>

#include "common/model/limits.h"

namespace archd::impl {
namespace {

FileFacts ReadFacts(const std::string& path) {
  const std::string text = ReadSource(path);
  return {Digest::Of(text), ScanIncludes(text)};
}

}  // namespace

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
  if (Contains(text, "\r")) {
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

const Disk::Node& Disk::Look(const std::string& path) {
  const auto [entry, is_new] = nodes_.try_emplace(path);
  if (struct stat status{}; is_new && stat(path.c_str(), &status) == 0) {
    entry->second = {S_ISREG(status.st_mode), S_ISDIR(status.st_mode), FileStamp::From(status)};
  }
  return entry->second;
}

const FileFacts& Disk::Facts(const std::string& root, const std::string& path) {
  auto memo = memos_.find(root);
  if (memo == memos_.end()) {
    const std::string storage =
        memo_folder_.empty() ? "" : Format("{}/memo-{}", memo_folder_, Digest::Of(root).Short());
    memo = memos_.try_emplace(root, storage, ReadFacts).first;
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
