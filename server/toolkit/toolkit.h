// One toolkit as it was at one moment.
#pragma once

#include <atomic>
#include <set>

#include "server/toolkit/identity.h"
#include "server/toolkit/workers.h"

namespace archd::impl {

// What a toolkit that works was found to be, as it is kept between runs.
struct ToolkitProbe {
  ToolkitInfo info;
  Strings nvcc_macros;
  std::string default_standard;

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.info}, Field{2, m.nvcc_macros}, Field{3, m.default_standard});
  }
};

struct ToolkitSettings {
  std::string memo_folder;  // Kept between runs.
  std::string scratch_folder;
  Strings secret_paths;  // A toolkit that would let a compile read one of these is refused.
  JobLimits limits;
  bool sandboxed = true;
};

// Immutable and thread-safe. When its files change, Toolkits replaces it.
class Toolkit {
 public:
  // Never throws for a bad toolkit: it then has no compilers, and info() says why.
  Toolkit(const ToolkitSource& source, const ToolkitSettings& settings);

  const ToolkitInfo& info() const { return info_; }
  bool usable() const { return !info_.compilers.empty(); }
  bool Has(Compiler compiler) const;
  bool HasAssembler() const { return has_assembler_; }
  bool HasPrecompiledHeaders() const { return info_.version >= CudaVersion{12, 8}; }
  bool Supports(const Target& target) const;
  const ToolkitLayout& layout() const { return layout_; }
  // All that nvcc, its host compiler, the runtime's headers and the C library's define.
  const std::set<std::string, std::less<>>& nvcc_macros() const { return nvcc_macros_; }
  // Such as "c++20", if nvcc's default is not NVRTC's.
  const std::string& default_standard() const { return default_standard_; }

  // These two need a usable toolkit.
  const Digest& digest() const { return identity_->digest(); }
  Workers& workers() const { return *workers_; }

  // Once false, always false. With kEverything, also false for an unusable toolkit, so that
  // it gets another try.
  bool Unchanged(Scrutiny scrutiny) const;

 private:
  void Probe(const ToolkitFiles& files, const std::string& scratch_folder);
  void ProbeNvcc(const ToolkitFiles& files, const std::string& scratch_folder);
  void TakeMacros(std::string_view definitions);
  bool HasSameLayout() const;

  const ToolkitSource source_;
  ToolkitLayout layout_;
  ToolkitInfo info_;
  std::set<std::string, std::less<>> nvcc_macros_;
  std::string default_standard_;
  bool has_assembler_ = false;
  std::optional<ToolkitIdentity> identity_;
  std::unique_ptr<Workers> workers_;
  mutable std::atomic<bool> outdated_ = false;
};

}  // namespace archd::impl
