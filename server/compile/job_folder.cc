#include "server/compile/job_folder.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <unordered_map>
#include <unordered_set>

#include "common/base/files.h"
#include "common/model/limits.h"
#include "common/trace/tracer.h"

namespace archd::impl {
namespace {

std::atomic<uint64_t> jobs_started = 0;

}  // namespace

Strings JobFolder::Roots(const FileSet& files) {
  std::vector<size_t> depths(files.include_folders + 1);
  for (const File& file : files.files) {
    auto [root, rest] = LogicalPath::Split(file.path);
    size_t depth = 0;
    while (Consume(rest, "../")) ++depth;
    depths[root] = std::max(depths[root], depth);
  }
  Strings roots;
  for (const size_t depth : depths) {
    std::string root = Format("{}{}", kRootPrefix, roots.size());
    for (size_t i = 0; i < depth; ++i) root += "/archd-in";
    roots.push_back(std::move(root));
  }
  return roots;
}

JobFolder::JobFolder(const std::string& scratch_folder, const FileSet& files,
                     const BlobReader& read)
    : files_(files),
      roots_(Roots(files)),
      path_(Format("{}/job-{}", scratch_folder, ++jobs_started)) {
  try {
    Fill(read);
  } catch (...) {
    RemoveTree(path_);
    throw;
  }
}

JobFolder::~JobFolder() { RemoveTree(path_); }

void JobFolder::Fill(const BlobReader& read) {
  std::unordered_set<std::string> made;
  const auto make = [&](const std::string& folder) {
    if (made.insert(folder).second) MakeFolders(folder);
  };
  make(path_ + "/tmp");
  // gcc skips an include folder that does not exist, and its lookups would go unseen.
  for (const std::string& root : roots_) make(JoinPath(path_, root));

  std::unordered_map<uint32_t, std::pair<std::string, Digest>> first_paths;
  uint64_t total = 0;
  for (const File& file : files_.files) {
    const auto [root, rest] = LogicalPath::Split(file.path);
    const std::string relative = NormalPath(JoinPath(roots_[root], rest));
    const std::string path = JoinPath(path_, relative);
    make(file.is_folder() ? path : std::string(FolderOf(path)));
    if (file.is_folder()) continue;
    const auto [first, is_new] = first_paths.try_emplace(file.identity, path, file.digest);
    if (!is_new) {
      if (first->second.second != file.digest)
        Fail(Code::kInvalid, "'{}' has two contents", file.path);
      if (link(first->second.first.c_str(), path.c_str()) != 0)
        FailErrno(Code::kInternal, "cannot link {}", path);
      continue;
    }
    const std::string content = read(file.digest);
    total += content.size();
    if (total > limits::kSourceBytes) {
      Fail(Code::kLimit, "the headers of one source pass the limit of {}",
           FormatSize(limits::kSourceBytes));
    }
    WriteFile(path, content);
    // For #pragma once, gcc takes files of equal content and time to be one file.
    const uint32_t seconds = file.copy_of != 0 ? file.copy_of : file.identity + 1;
    const std::array<timespec, 2> times{{{0, UTIME_OMIT}, {seconds, 0}}};
    utimensat(AT_FDCWD, path.c_str(), times.data(), 0);
    inputs_.push_back(relative);
  }
}

WorkerJob JobFolder::NewJob(std::string_view main_name) const {
  return {.folder = path_,
          .main = JoinPath(roots_[0], main_name),
          .include_folders = {roots_.begin() + 1, roots_.end()},
          .inputs = inputs_};
}

JobFolder::Dependencies JobFolder::Classify(const std::vector<Lookup>& lookups) const {
  Dependencies dependencies;
  for (const Lookup& lookup : lookups) {
    if (lookup.path.starts_with('/')) continue;
    std::string_view rest = lookup.path;
    const uint64_t root = Consume(rest, kRootPrefix)
                              ? ParseNumber(ConsumeWhile(rest, IsDigit)).value_or(UINT64_MAX)
                              : UINT64_MAX;
    rest = lookup.path;
    const bool in_root = root < roots_.size() && Consume(rest, roots_[root]) && Consume(rest, "/");
    if (!lookup.found) {
      if (in_root)
        dependencies.absent.push_back(LogicalPath{static_cast<uint32_t>(root), rest}.Joined());
      continue;
    }
    std::string logical =
        in_root ? LogicalPath{static_cast<uint32_t>(root), NormalPath(rest)}.Joined() : "";
    if (files_.Find(logical) != nullptr) {
      dependencies.read.push_back(std::move(logical));
    } else if (!IsFolder(JoinPath(path_, lookup.path))) {
      Fail(Code::kCompile, "the source includes {}, which lies outside the folders that were sent",
           rest);
    }
  }
  return dependencies;
}

std::string JobFolder::CleanLog(std::string_view log) {
  return ReplaceAll(ReplaceAll(log, Format("{}/", kWorkingFolder), ""), "/archd-in", "");
}

}  // namespace archd::impl
