// Reads what the tracer wrote.
#pragma once

#include "common/base/files.h"
#include "common/trace/tracer.h"

namespace archd::impl {

struct TraceEvent {
  Traced what;
  int32_t process;
  std::string_view path;
  std::string_view answer;  // Of kResolved.
  uint64_t mode;            // This and the stamp are of kRead and kProgram.
  FileStamp stamp;
};

// The events point into `trace`. Throws kInvalid if it is cut short.
std::vector<TraceEvent> ReadTrace(std::string_view trace);

// Whether a traced path is of /proc or its like, and so no input.
bool DescribesMachine(std::string_view path);
// False for the C library and its like, which differ between machines whose compilers agree.
bool IsPartOfCompiler(std::string_view library);

}  // namespace archd::impl
