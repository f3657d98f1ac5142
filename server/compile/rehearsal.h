// Puts the template instantiations of a source's kernels into a precompiled header.
//
// If a source ends in kernel definitions, all before them is precompiled together with a
// *rehearsal*: a copy of those kernels as inline functions that nothing calls. A later version with
// the same preamble finds most of what it instantiates done. Since only kernels follow the copy, no
// overload or specialisation can come too late for it.
#pragma once

#include <set>

#include "common/base/text.h"

namespace archd::impl {

struct TrailingKernels {
  size_t start = 0;  // The preamble is all before it.
  std::string rehearsal;
  // The preamble's words that the kernels use. If one is dropped, the rehearsal could still keep a
  // declaration alive, or hide the warning that it is unused.
  std::set<std::string> borrowed;
};

// Empty unless `text` ends in kernel definitions, with no directive among them that has a lasting
// effect. `expressions` name the instances of templates.
std::optional<TrailingKernels> FindTrailingKernels(std::string_view text,
                                                   const Strings& expressions);

}  // namespace archd::impl
