// Asks nvcc, through any wrapper, where it is and which host compiler it would run.
#pragma once

#include "common/base/text.h"

namespace archd::impl {

struct NvccSetup {
  // Throws kUnsupported with nvcc's own words, as when it finds no host compiler.
  static NvccSetup Of(const std::string& nvcc, const Strings& environment);

  std::string toolkit;  // The folder above the real nvcc's.
  std::string host_compiler;
  bool chose_host_compiler = false;  // It is not just the gcc on PATH.
};

}  // namespace archd::impl
