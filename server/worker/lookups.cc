#include "server/worker/lookups.h"

#include <unistd.h>

#include <set>

#include "common/trace/events.h"
#include "server/worker/tools.h"

namespace archd::impl {
namespace {

constexpr const char* kTraceFile = "tmp/trace";

}  // namespace

LookupTrace::LookupTrace(const ToolkitLayout& layout, const WorkerJob& job)
    : layout_(layout), job_(job) {
  WriteFile(kTraceFile, "");
  setenv(kTraceVariable, kTraceFile, 1);
  setenv(kHideFolderVariable, "1", 1);
}

bool LookupTrace::IsHeader(const Lookup& lookup) const {
  // An include with ".." is tried from every search folder, and so misses outside them.
  if (!lookup.found && lookup.path.contains("/../")) return true;
  const auto covered = [&](const std::string& path) {
    return std::any_of(layout_.header_folders.begin(), layout_.header_folders.end(),
                       [&](const std::string& folder) { return IsWithin(path, folder); });
  };
  return covered(NormalPath(lookup.path)) || covered(RealPath(lookup.path));
}

void LookupTrace::Finish(bool compiled, WorkerReport& report) const {
  unsetenv(kTraceVariable);
  unsetenv(kHideFolderVariable);
  const std::string trace = ReadFile(kTraceFile);
  const bool nvcc = job_.step == WorkerJob::Step::kNvcc;
  const std::string main = NvccMainFile(job_);
  const pid_t self = getpid();
  // Under nvcc, a preprocessor is a process that has opened the main file and then a header.
  std::set<pid_t> preprocessors;
  std::set<std::pair<Traced, std::string_view>> seen;
  const std::string own_folder = JoinPath(kWorkingFolder, "");
  for (TraceEvent event : ReadTrace(trace)) {
    Consume(event.path, own_folder);  // NVRTC 13.5 makes every path absolute.
    // Only a failed look into the job's folder says something that no open will. NVRTC asks for
    // the main file's time stamp, though it has the text.
    const bool looked =
        event.what == Traced::kNotFound && !event.path.starts_with('/') && event.path != job_.main;
    if (event.path.empty() ||
        (!looked && event.what != Traced::kRead && event.what != Traced::kNotOpened))
      continue;
    Lookup lookup{std::string(event.path), event.what == Traced::kRead};
    if (nvcc && lookup.path == main) {
      preprocessors.insert(event.process);
    } else if ((nvcc ? preprocessors.contains(event.process) : event.process == self) &&
               !lookup.path.starts_with("tmp/") && lookup.path != job_.precompiled &&
               !lookup.path.ends_with(".gch") && seen.emplace(event.what, event.path).second) {
      report.lookups.push_back(std::move(lookup));
    }
  }
  if (nvcc && compiled && report.lookups.empty()) {
    Fail(Code::kInternal,
         "cannot see which headers {} reads; it must be a dynamically linked gcc or clang",
         layout_.host_compiler);
  }
  for (const Lookup& lookup : report.lookups) {
    if (!lookup.path.starts_with('/') || IsHeader(lookup)) continue;
    report.result.log.clear();
    Fail(Code::kCompile,
         "the source includes {}, which lies outside the folders that were sent, the toolkit and "
         "the system headers. Include it by a relative name, and give its folder with -I",
         lookup.path);
  }
}

}  // namespace archd::impl
