// Finds the programs that a call would run.
#pragma once

#include "common/base/text.h"
#include "common/model/digest_table.h"

namespace archd::impl::launcher {

// The program that `name` stands for, passing over links to the launcher. Empty if there is none.
std::string FindNvcc(const std::string& name);

// As the shell would find it, but past links to ccache and its like, whose work cannot be traced.
// Throws Uncached.
std::string FindTool(const std::string& name, std::string_view path);

// What `options` such as -march=native mean to this host compiler here. Throws Uncached.
std::string NativeCpu(const std::string& host, const Strings& options);

// Of a file that the call needs. Throws Uncached.
Digest RequireDigest(DigestTable& digests, const std::string& path, DigestTable::Kind kind);

struct Compilers {
  // `nvcc` is the real one, and absolute. `chosen_host` is the value of -ccbin. Throws Uncached.
  Compilers(std::string nvcc, std::string chosen_host);

  // What -arch=native means here. Throws Uncached.
  std::string NativeGpus() const;

  std::string nvcc;
  std::string toolkit;
  std::string host;
  bool host_is_wrapper = false;  // The next two are then empty: see host_wrapper.h.
  std::string host_prefix;
  std::string assembler;  // The one on PATH, if any.
};

}  // namespace archd::impl::launcher
