#include "common/trace/events.h"

#include "common/base/paths.h"
#include "common/image/bytes.h"

namespace archd::impl {

bool DescribesMachine(std::string_view path) {
  return path.empty() || path == "/dev/null" || path.starts_with("/sys/") ||
         (path.starts_with("/proc/") && !IsWithin(path, kWorkingFolder));
}

bool IsPartOfCompiler(std::string_view library) {
  const std::string_view name = NameOf(library);
  return name.starts_with("libLLVM") || name.starts_with("libclang") ||
         name.starts_with("libnvvm") || name.starts_with("libbfd");
}

std::vector<TraceEvent> ReadTrace(std::string_view trace) {
  std::vector<TraceEvent> events;
  for (uint64_t at = 0; at < trace.size();) {
    const auto header = ReadAt<TraceHeader>(trace, at, "a compiler's trace");
    const std::string_view text =
        Slice(trace, at + sizeof header, header.path_bytes, "a compiler's trace");
    const std::string_view path = text.substr(0, text.find('\0'));
    events.push_back(
        {header.what,
         header.process,
         path,
         text.substr(std::min(text.size(), path.size() + 1)),
         header.mode,
         {header.device, header.inode, header.size, header.mtime_ns, header.ctime_ns}});
    at += sizeof header + text.size();
  }
  return events;
}

}  // namespace archd::impl
