#include "server/compile/precompiled_header.h"

#include <unistd.h>

#include <unordered_map>
#include <unordered_set>

namespace archd::impl {
namespace {

constexpr int kMaxAttempts = 4;  // Then no macro is late-bound.

// For each file, the first of them that is the same file.
std::vector<size_t> Aliases(const std::vector<uint32_t>& identities) {
  std::unordered_map<uint32_t, size_t> first;
  std::vector<size_t> aliases;
  for (const uint32_t identity : identities)
    aliases.push_back(first.emplace(identity, aliases.size()).first->second);
  return aliases;
}

}  // namespace

std::shared_ptr<const PrecompiledHeader> PrecompiledHeader::Build(
    const Prefix& prefix, const Task& task, const std::string& text, MacroNames late_bound,
    bool idle_priority, const std::string& scratch_folder) {
  const JobFolder folder(scratch_folder, *task.files, task.read);
  WorkerJob job;
  WorkerReport report;
  for (int attempt = 1;; ++attempt) {
    job = task.PlainJob(folder, WorkerJob::Step::kNvrtc, text);
    prefix.MakeWriter(job, late_bound);
    job.precompiled = folder.path() + "/tmp/prefix.pch";
    job.idle_priority = idle_priority;
    report = task.toolkit->workers().Run(job, task.stop);
    if (report.failure.code != Code::kCompile || late_bound.empty()) break;
    const MacroNames blamed = BlamedMacros(report.failure.log, late_bound);
    std::erase_if(late_bound, [&](const std::string& name) {
      return blamed.empty() || attempt >= kMaxAttempts || blamed.contains(name);
    });
  }
  if (report.failure)
    Fail(report.failure.code, "{}\n{}", report.failure.message, report.failure.log);
  const std::string& log = report.result.log;
  if (ShowsPrefix(log) || log.contains(job.main))
    Fail(Code::kUnsupported, "its diagnostics would differ from a plain compile's: {}", log);
  if (!task.toolkit->Unchanged(Scrutiny::kBinaries))
    Fail(Code::kUnavailable, "the toolkit changed");

  auto header = std::make_shared<PrecompiledHeader>();
  header->path = folder.path() + ".pch";
  if (rename(job.precompiled.c_str(), header->path.c_str()) != 0)
    FailErrno(Code::kInternal, "cannot keep {}", job.precompiled);
  header->bytes = FileStamp::Of(header->path).value().size;
  header->peak_bytes = report.peak_bytes;
  header->late_bound = std::move(late_bound);
  header->options = job.options;
  header->log = log;
  const JobFolder::Dependencies dependencies = folder.Classify(report.lookups);
  // Under #pragma once, a second path to a file is never opened, and yet it counts.
  std::unordered_set<uint32_t> read;
  for (const std::string& path : dependencies.read) read.insert(task.files->Find(path)->identity);
  for (const File& file : task.files->files) {
    if (!file.is_folder() && read.contains(file.identity)) header->read.push_back(file);
  }
  for (const std::string& path : dependencies.absent) {
    const auto [root, rest] = LogicalPath::Split(path);
    header->absent.push_back(LogicalPath{root, NormalPath(rest)}.Joined());
  }
  header->lookups = std::move(report.lookups);
  return header;
}

PrecompiledHeader::~PrecompiledHeader() { unlink(path.c_str()); }

bool PrecompiledHeader::Suits(const Task& task) const {
  if (options != WithoutLateValues(task.action.options, late_bound)) return false;
  const FileSet& files = *task.files;
  std::vector<uint32_t> then;
  std::vector<uint32_t> now;
  for (const File& file : read) {
    const File* present = files.Find(file.path);
    if (present == nullptr || present->digest != file.digest) return false;
    then.push_back(file.identity);
    now.push_back(present->identity);
  }
  return Aliases(then) == Aliases(now) &&
         std::none_of(absent.begin(), absent.end(),
                      [&](const std::string& other) { return files.Find(other) != nullptr; });
}

std::string PrecompiledHeader::WholeLog(std::string_view later) const {
  // A compile says this after its first warning only.
  constexpr std::string_view kRemark =
      "Remark: The warnings can be suppressed with \"-diag-suppress <warning-number>\"\n\n";
  return log + (log.contains(kRemark) ? ReplaceAll(later, kRemark, "") : std::string(later));
}

bool PrecompiledHeader::WasReadAgain(const JobFolder& folder,
                                     const std::vector<Lookup>& later) const {
  const auto inode = [&](const Lookup& lookup) {
    return FileStamp::Of(lookup.path.starts_with('/') ? lookup.path
                                                      : JoinPath(folder.path(), lookup.path))
        .value_or(FileStamp())
        .inode;
  };
  std::unordered_set<std::string_view> spellings;
  for (const Lookup& lookup : lookups) spellings.insert(lookup.path);
  std::unordered_set<uint64_t> others;
  for (const Lookup& lookup : later) {
    if (lookup.found && !spellings.contains(lookup.path)) others.insert(inode(lookup));
  }
  return !others.empty() && std::any_of(lookups.begin(), lookups.end(), [&](const Lookup& lookup) {
    return lookup.found && others.contains(inode(lookup));
  });
}

}  // namespace archd::impl
