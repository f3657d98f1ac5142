// The leading parts of a source that can be precompiled, and the jobs that make and use them.
#pragma once

#include "server/compile/deferral.h"
#include "server/compile/rehearsal.h"
#include "server/compile/task.h"

namespace archd::impl {

struct Prefix {
  enum class Kind {
    kRehearsal,
    kAllIncludes,
    kSomeIncludes,  // For sources that start alike, and for one whose later header is being edited.
  };

  // Longest first; none if the task cannot use a precompiled header.
  static std::vector<Prefix> AllOf(const Task& task, std::string_view text);

  // Turn a plain NVRTC job into one that writes, or uses, the header of this prefix.
  void MakeWriter(Job& job, const JobFolder& folder, const MacroNames& deferred) const;
  void MakeUser(Job& job, const JobFolder& folder, const MacroNames& deferred) const;

  Kind kind;
  // What sources must share to share a header: namespace, fork server, target, leading directives,
  // and options but for the values of macros. For a rehearsal, also the source's name.
  Digest family;
  size_t size = 0;
  // Of a rehearsal: the text that its users must have too, and what it is made of.
  Digest shared_text;
  TrailingKernels kernels;
};

// Whether a log speaks of archd's own files or macros, as that of a plain compile would not.
bool ShowsPrefix(std::string_view log);

}  // namespace archd::impl
