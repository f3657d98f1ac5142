// Finds the real compilers behind wrapper scripts.
//
// A script runs only here, when its toolkit is examined. Jobs run what it was seen to start, so the
// key covers exactly what compiles, and the sandbox needs nothing that only the script would read.
#pragma once

#include "common/base/text.h"

namespace archd::impl {

struct RealCompiler {
  // Both throw kUnsupported for a wrapper that does more than start a compiler.
  static RealCompiler OfNvcc(const std::string& path);
  static RealCompiler OfHost(const std::string& path);

  std::string program;
  Strings options_before;     // What the wrapper puts before the caller's arguments,
  Strings options_after;      // and after them.
  Strings variables;          // Those that it sets, and that compilers read.
  Strings wrappers;           // Every script on the way.
  std::string host_compiler;  // Of nvcc, if the wrapper chooses one.

  bool operator==(const RealCompiler&) const = default;
};

}  // namespace archd::impl
