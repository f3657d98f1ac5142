// Carries out a task: chooses the compilers, runs them, and accounts for what they read.
#pragma once

#include "server/compile/precompiled.h"

namespace archd::impl {

struct Built {
  Failure failure;
  Result result;  // After a compile error, only `absent` counts.
  uint64_t peak_bytes = 0;
  bool killed = false;
  bool used_precompiled = false;
  bool rehearsed = false;
  // Its hundreds of files are removed after the answer has gone out.
  std::shared_ptr<JobFolder> folder;
};

// Throws for faults that are not the compiler's.
Built Build(const Task& task, const std::string& scratch_folder, PrecompiledHeaders& headers);

}  // namespace archd::impl
