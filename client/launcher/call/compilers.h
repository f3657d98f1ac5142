// Finds the programs that a call would run.
#pragma once

#include "common/base/text.h"

namespace archd::impl::launcher {

// The program that `name` stands for, passing over links to the launcher. Empty if there is none.
std::string FindNvcc(const std::string& name);

// As the shell would find it, but past links to ccache and its like, whose work cannot be traced.
// Throws Uncached.
std::string FindTool(const std::string& name, std::string_view path);

struct Compilers {
  // `nvcc` is absolute, and `chosen_host` is the value of -ccbin. Throws Uncached.
  Compilers(std::string nvcc, std::string chosen_host);

  // What -arch=native, and `options` such as -march=native, mean here. Both throw Uncached.
  std::string NativeGpus() const;
  std::string NativeCpu(const Strings& options) const;

  std::string nvcc;
  std::string toolkit;
  std::string host;
  std::string host_prefix;
  std::string assembler;  // The one on PATH, if any.
};

}  // namespace archd::impl::launcher
