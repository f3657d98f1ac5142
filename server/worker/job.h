// What passes between the daemon and its worker processes.
//
// The daemon starts one fork server (libexec/archd-worker) per toolkit, sends it a WorkerSetup and
// gets a WorkerHello. For each job it then sends two sockets. The forked child reads a Job from the
// first and answers with a Report; the fork server writes a JobExit to the second, and kills the
// child if the daemon closes it.
#pragma once

#include "common/model/keys.h"
#include "common/model/protocol.h"

namespace archd::impl {

// Absolute paths; empty for what the toolkit lacks.
struct ToolkitLayout {
  std::string nvrtc;
  std::string nvrtc_builtins;
  std::string nvcc;
  std::string ptxas;
  std::string nvfatbin;
  std::string nvjitlink;
  std::string device_runtime;
  std::string host_compiler;
  Strings include_folders;  // The toolkit's own.
  Strings header_folders;   // All that a source may include from: those, and the host compiler's.
  Strings program_folders;  // What else the compilers may read and run.
  std::string tileiras;
  // What wrapper scripts would add before and after the arguments of nvcc and the host compiler.
  Strings nvcc_before;
  Strings nvcc_after;
  Strings host_before;
  Strings host_after;
  Strings variables;

  static auto Fields(auto& m) {
    return std::tie(m.nvrtc, m.nvrtc_builtins, m.nvcc, m.ptxas, m.nvfatbin, m.nvjitlink,
                    m.device_runtime, m.host_compiler, m.include_folders, m.header_folders,
                    m.program_folders, m.tileiras, m.nvcc_before, m.nvcc_after, m.host_before,
                    m.host_after, m.variables);
  }
};

// For every compiler: huge pages, and a heap that grows in large steps and never shrinks.
inline constexpr const char* kMallocTunables =
    "GLIBC_TUNABLES=glibc.malloc.hugetlb=1:glibc.malloc.top_pad=8388608:"
    "glibc.malloc.trim_threshold=1073741824:glibc.malloc.mmap_threshold=33554432";

struct JobLimits {
  uint64_t seconds = 0;
  uint64_t memory_bytes = 0;
  uint32_t nice = 0;

  static auto Fields(auto& m) { return std::tie(m.seconds, m.memory_bytes, m.nice); }
};

struct WorkerSetup {
  ToolkitLayout layout;
  JobLimits limits;
  bool sandboxed = false;
  std::string folder;  // For the fork server's own scratch files.

  static auto Fields(auto& m) { return std::tie(m.layout, m.limits, m.sandboxed, m.folder); }
};

struct WorkerHello {
  Failure failure;
  CudaVersion nvrtc_version;
  std::vector<uint32_t> nvrtc_architectures;

  static auto Fields(auto& m) {
    return std::tie(m.failure, m.nvrtc_version, m.nvrtc_architectures);
  }
};

struct Job {
  enum class Step : uint32_t { kNvrtc, kNvcc, kPrecompile, kLink, kAssemble, kListMacros };

  Step step = Step::kNvrtc;
  std::string folder;  // Absolute. Other paths are relative to it.
  std::string main;    // The name that diagnostics give the text.
  std::string text;
  Strings options;  // Canonical.
  Strings include_folders;
  Strings expressions;
  Target target;
  Target frontend;
  std::string precompiled;  // Absolute; to use, or in kPrecompile to write.
  Strings inputs;           // The client's files: headers, or the units of a link.
  bool idle_priority = false;
  bool prune = false;
  Strings own_words;  // With `prune`, the Vocabulary of the user's own files.
  bool keep_ptx = false;

  static auto Fields(auto& m) {
    return std::tie(m.step, m.folder, m.main, m.text, m.options, m.include_folders, m.expressions,
                    m.target, m.frontend, m.precompiled, m.inputs, m.idle_priority, m.prune,
                    m.own_words, m.keep_ptx);
  }
};

// A path that the preprocessor tried, as it spelt it.
struct Lookup {
  std::string path;
  bool found = false;

  static auto Fields(auto& m) { return std::tie(m.path, m.found); }
};

struct Report {
  Failure failure;
  Result result;  // Image, log, kernels, variables and oldest driver.
  std::vector<Lookup> lookups;
  uint64_t peak_bytes = 0;
  bool killed = false;  // From outside, as the kernel does when memory runs out.
  bool pruned = false;
  std::string ptx;     // As it went to the assembler, if the job asked to keep it.
  std::string macros;  // From kListMacros: a #define for each.

  static auto Fields(auto& m) {
    return std::tie(m.failure, m.result, m.lookups, m.peak_bytes, m.killed, m.pruned, m.ptx,
                    m.macros);
  }
};

// The first error of a compiler's log, as one line.
inline std::string FirstError(const Failure& failure) {
  constexpr size_t kLongest = 300;
  for (const std::string_view line : Split(failure.log, "\n")) {
    if (line.contains("error")) return std::string(line.substr(0, kLongest));
  }
  return Format("{} {}", failure.message, Trim(failure.log).substr(0, kLongest));
}

struct JobExit {
  uint32_t status = 0;  // As from waitpid.
  std::string broken_limit;

  static auto Fields(auto& m) { return std::tie(m.status, m.broken_limit); }
};

}  // namespace archd::impl
