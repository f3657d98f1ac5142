// What passes between the daemon and its worker processes.
//
// The daemon starts one fork server (libexec/archd-worker) per toolkit, sends it a WorkerSetup and
// gets a WorkerHello. For each job it then sends two sockets. The forked child reads a Job from the
// first and answers with a Report; the fork server writes a JobExit to the second, and kills the
// child if the daemon closes it. A child that needs ptxas first sends a report with `wants_cubin`,
// and gets an Assembly. ptxas is a job of its own, so that no other tool can touch its cached
// result.
#pragma once

#include "common/action/tool_action.h"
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

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.nvrtc}, Field{2, m.nvrtc_builtins}, Field{3, m.nvcc}, Field{4, m.ptxas},
          Field{5, m.nvfatbin}, Field{6, m.nvjitlink}, Field{7, m.device_runtime},
          Field{8, m.host_compiler}, Field{9, m.include_folders}, Field{10, m.header_folders},
          Field{11, m.program_folders}, Field{12, m.tileiras}, Field{13, m.nvcc_before},
          Field{14, m.nvcc_after}, Field{15, m.host_before}, Field{16, m.host_after},
          Field{17, m.variables});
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

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.seconds}, Field{2, m.memory_bytes}, Field{3, m.nice});
  }
};

struct WorkerSetup {
  ToolkitLayout layout;
  JobLimits limits;
  bool sandboxed = false;
  std::string folder;  // For the fork server's own scratch files.

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.layout}, Field{2, m.limits}, Field{3, m.sandboxed}, Field{4, m.folder});
  }
};

struct WorkerHello {
  Failure failure;
  CudaVersion nvrtc_version;
  std::vector<uint32_t> nvrtc_architectures;

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.failure}, Field{2, m.nvrtc_version}, Field{3, m.nvrtc_architectures});
  }
};

struct WorkerJob {
  enum class Step : uint32_t {
    kNvrtc,
    kNvcc,
    kPrecompile,
    kLink,
    kAssemble,
    kListMacros,
    kRunTool
  };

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
  ToolAction tool;  // Of kRunTool.

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.step}, Field{2, m.folder}, Field{3, m.main}, Field{4, m.text},
          Field{5, m.options}, Field{6, m.include_folders}, Field{7, m.expressions},
          Field{8, m.target}, Field{9, m.frontend}, Field{10, m.precompiled}, Field{11, m.inputs},
          Field{12, m.idle_priority}, Field{13, m.prune}, Field{14, m.own_words},
          Field{15, m.keep_ptx}, Field{16, m.tool});
  }
};

// A path that the preprocessor tried, as it spelt it.
struct Lookup {
  std::string path;
  bool found = false;

  static void Fields(auto& m, auto visit) { visit(Field{1, m.path}, Field{2, m.found}); }
};

struct WorkerReport {
  Failure failure;
  Result result;  // Image, log, kernels, variables and oldest driver.
  std::vector<Lookup> lookups;
  uint64_t peak_bytes = 0;
  bool killed = false;  // From outside, as the kernel does when memory runs out.
  bool pruned = false;
  std::string ptx;           // As it went to the assembler, if the job asked to keep it.
  std::string macros;        // From kListMacros: a #define for each.
  ToolRun run;               // From kRunTool.
  bool wants_cubin = false;  // Of `ptx`. This is not yet the job's last report.

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.failure}, Field{2, m.result}, Field{3, m.lookups}, Field{4, m.peak_bytes},
          Field{5, m.killed}, Field{6, m.pruned}, Field{7, m.ptx}, Field{8, m.macros},
          Field{9, m.run}, Field{10, m.wants_cubin});
  }
};

struct Assembly {
  uint32_t status = 0;  // As from waitpid.
  std::string log;
  std::string cubin;

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.status}, Field{2, m.log}, Field{3, m.cubin});
  }
};

// A tool died of a signal or ran out of room, which says nothing about the source.
struct ToolKilled : Error {
  using Error::Error;
};

// What every tool of a job starts with.
inline Strings ToolEnvironment() {
  return {"PATH=/usr/bin:/bin", "TMPDIR=tmp", "LC_ALL=C", kMallocTunables};
}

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

  static void Fields(auto& m, auto visit) { visit(Field{1, m.status}, Field{2, m.broken_limit}); }
};

}  // namespace archd::impl
