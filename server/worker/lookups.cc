#include "server/worker/lookups.h"

#include <unistd.h>

#include <unordered_set>

#include "server/worker/tools.h"
#include "server/worker/tracer.h"

namespace archd::impl {
namespace {

constexpr const char* kTraceFile = "tmp/trace";

}  // namespace

LookupTrace::LookupTrace(const ToolkitLayout& layout, const Job& job) : layout_(layout), job_(job) {
  WriteFile(kTraceFile, "");
  setenv(kTraceVariable, kTraceFile, 1);
}

bool LookupTrace::IsHeader(const Lookup& lookup) const {
  // An include with ".." is tried from every search folder, and so misses outside them.
  if (!lookup.found && Contains(lookup.path, "/../")) return true;
  const auto covered = [&](const std::string& path) {
    return std::any_of(layout_.header_folders.begin(), layout_.header_folders.end(),
                       [&](const std::string& folder) { return IsWithin(path, folder); });
  };
  return covered(NormalPath(lookup.path)) || covered(RealPath(lookup.path));
}

void LookupTrace::Finish(bool compiled, Report& report) const {
  unsetenv(kTraceVariable);
  const std::string trace = ReadFile(kTraceFile);
  const bool nvcc = job_.step == Job::Step::kNvcc;
  const std::string main = NvccMainFile(job_);
  const std::string self = std::to_string(getpid());
  // Under nvcc, a preprocessor is a process that has opened the main file and then a header.
  std::unordered_set<std::string_view> preprocessors;
  std::unordered_set<std::string_view> seen;
  for (std::string_view entry : Split(trace, {"\0", 1})) {
    const std::string_view process = ConsumeWhile(entry, IsDigit);
    // NVRTC asks for the main file's time stamp, though it has the text.
    if (entry.size() < 2 || (entry[0] == '?' && entry.substr(1) == job_.main)) continue;
    Lookup lookup{std::string(entry.substr(1)), entry[0] == '+'};
    if (nvcc && lookup.path == main) {
      preprocessors.insert(process);
    } else if ((nvcc ? preprocessors.contains(process) : process == self) &&
               !lookup.path.starts_with("tmp/") && lookup.path != job_.precompiled &&
               !lookup.path.ends_with(".gch") && seen.insert(entry).second) {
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
