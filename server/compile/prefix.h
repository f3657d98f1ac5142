// The leading parts of a source that can be precompiled, and the jobs that make and use them.
#pragma once

#include "server/compile/late_macros.h"
#include "server/compile/task.h"

namespace archd::impl {

struct Prefix {
  enum class Kind {
    kAllIncludes,
    kSomeIncludes,  // For sources that start alike, and for one whose later header is being edited.
  };

  // Longest first; none if the task cannot use a precompiled header.
  static std::vector<Prefix> AllOf(const Task& task, std::string_view text);

  // Turn a plain NVRTC job into one that writes, or uses, the header of this prefix.
  void MakeWriter(WorkerJob& job, const MacroNames& late_bound) const;
  void MakeUser(WorkerJob& job, const MacroNames& late_bound) const;

  Kind kind;
  // What sources must share to share a header: namespace, fork server, target, leading directives,
  // and options but for the values of macros.
  Digest family;
  size_t size = 0;
};

// The macros of the task that a header may leave without a value.
MacroNames LateMacros(const Task& task);

// Whether a log speaks of archd's own files or macros, as that of a plain compile would not.
bool ShowsPrefix(std::string_view log);

}  // namespace archd::impl
