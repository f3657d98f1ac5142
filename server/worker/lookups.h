// Collects what the tracer noted during one run of a front end.
#pragma once

#include "server/worker/job.h"

namespace archd::impl {

class LookupTrace {
 public:
  // Starts tracing this process and the compilers that it runs.
  LookupTrace(const ToolkitLayout& layout, const WorkerJob& job);

  // Stops, and puts the preprocessor's lookups into `report`. Throws kCompile, and withholds the
  // log, if the source reached for a path that no key covers.
  void Finish(bool compiled, WorkerReport& report) const;

 private:
  bool IsHeader(const Lookup& lookup) const;

  const ToolkitLayout& layout_;
  const WorkerJob& job_;
};

}  // namespace archd::impl
