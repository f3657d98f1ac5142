// Carries out tasks: chooses the compilers, runs them, and accounts for what they read.
#pragma once

#include "server/compile/pch_policy.h"

namespace archd::impl {

struct Built {
  Failure failure;
  Result result;  // After a compile error, only `absent` counts.
  uint64_t peak_bytes = 0;
  bool killed = false;
  FastPaths taken;
  // If the task asked to keep it. Empty for code that holds the time of its compile.
  std::string ptx;
  // Its hundreds of files are removed after the answer has gone out.
  std::shared_ptr<JobFolder> folder;
};

// Thread-safe. What it learns about a set of headers lasts until the daemon stops.
class Builder {
 public:
  Builder(std::string scratch_folder, PchPolicy& headers, FastPaths enabled)
      : scratch_folder_(std::move(scratch_folder)), headers_(headers), enabled_(enabled) {}

  // Both throw for faults that are not the compiler's.
  Built Build(Task task);
  // With no fast path, and by this compiler.
  Built BuildPlainly(Task task, Compiler compiler);

  // Turns these fast paths off for all sources with the task's headers.
  void Distrust(const Task& task, FastPaths paths);

 private:
  class Attempts;
  struct Experience {
    FastPaths distrusted;
    std::string nvrtc_error;
  };

  Built Run(Task task, Compiler compiler);
  Experience LookUp(const Digest& key) const;
  void Learn(const Digest& key, const std::function<void(Experience&)>& change);

  const std::string scratch_folder_;
  PchPolicy& headers_;
  const FastPaths enabled_;
  mutable std::mutex mutex_;
  std::unordered_map<Digest, Experience> experience_;
};

}  // namespace archd::impl
