// A request to the daemon, on inputs named by digest, and its result.
// proto/archd/v1/archd.proto specifies each member.
#pragma once

#include <memory>

#include "common/base/codec.h"
#include "common/model/target.h"

namespace archd::impl {

enum class Compiler : uint32_t { kAuto, kNvrtc, kNvcc, kNvJitLink, kPtxas };
// "auto", "nvrtc" or "nvcc"; empty means auto. Throws kInvalid.
Compiler ParseCompiler(std::string_view name);
const char* CompilerName(Compiler compiler);

// A place among the client's folders that does not say where those are: "2/cute/layout.hpp" lies
// in the second include folder, and "0/../x.h" above the source's own.
struct LogicalPath {
  uint32_t root = 0;
  std::string_view rest;

  // Throws kInvalid.
  static LogicalPath Split(std::string_view path);
  std::string Joined() const;
};

struct File {
  std::string path;       // Logical and normal. One that ends in "/" is a folder.
  Digest digest;          // Empty for a folder.
  uint32_t identity = 0;  // Equal for paths that lead to one file, which #pragma once must see.
  // 1 + the identity of an earlier file that gcc's #pragma once takes for this one, since their
  // content and time are equal; or 0.
  uint32_t copy_of = 0;

  bool is_folder() const { return path.ends_with('/'); }
  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.path}, Field{2, m.digest}, Field{3, m.identity}, Field{4, m.copy_of});
  }
};

// The headers that a source may read. The sources of a batch usually share one.
struct FileSet {
  uint32_t include_folders = 0;  // Roots 1 to this are searched, in order.
  std::vector<File> files;       // Sorted by path.

  const File* Find(std::string_view path) const;
  static void Fields(auto& m, auto visit) { visit(Field{1, m.include_folders}, Field{2, m.files}); }
};

// Which variant of a source is asked for.
struct TargetSpec {
  Target target;
  CudaVersion driver;
  std::string toolkit;        // "12" or "12.9"; empty for the daemon's choice.
  std::vector<Target> needs;  // The source runs only where one of these does.
  Target virtual_arch;        // Compile as this, and assemble for the target.
  CudaVersion reads_ptx_of;   // With kAssemble, the oldest toolkit that can do it.

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.target}, Field{2, m.driver}, Field{3, m.toolkit}, Field{4, m.needs},
          Field{5, m.virtual_arch}, Field{6, m.reads_ptx_of});
  }
};

struct Action {
  enum class Kind : uint32_t {
    kCompile,   // The main file, with the headers of the file set.
    kLink,      // The files of the file set, each a relocatable image.
    kAssemble,  // The main file: PTX, bare or as the one entry of a fatbin.
  };

  Kind kind = Kind::kCompile;
  std::string name;  // Of the main file, which lies in root 0.
  Digest main;
  uint32_t file_set = 0;  // An index into the batch.
  Strings options;        // Canonical: see options.h.
  Strings expressions;    // Kernels to instantiate.
  Compiler compiler = Compiler::kAuto;
  TargetSpec spec;
  bool skip_hint = false;
  bool hit_only = false;

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.kind}, Field{2, m.name}, Field{3, m.main}, Field{4, m.file_set},
          Field{5, m.options}, Field{6, m.expressions}, Field{7, m.compiler}, Field{8, m.spec},
          Field{9, m.skip_hint}, Field{10, m.hit_only});
  }
};

// Both throw kInvalid or kLimit for what no honest client sends.
void Validate(const FileSet& set);
void Validate(const Action& action);

struct Extent {
  uint32_t x = 0;
  uint32_t y = 0;
  uint32_t z = 0;

  uint64_t count() const { return uint64_t{x} * y * z; }
  bool operator==(const Extent&) const = default;
  static void Fields(auto& m, auto visit) { visit(Field{1, m.x}, Field{2, m.y}, Field{3, m.z}); }
};

struct KernelFacts {
  std::string symbol;
  std::string signature;  // Demangled.
  Strings expressions;    // Those of the action that name this kernel.
  std::vector<uint32_t> parameter_sizes;
  // The next four are known for cubins only.
  uint32_t registers = 0;
  uint32_t shared_bytes = 0;  // Static.
  uint32_t local_bytes = 0;   // Stack of each thread.
  uint32_t spill_bytes = 0;
  uint32_t launch_bound = 0;  // Threads, or 0.
  Extent required_block;      // Or zeros.
  Extent cluster;             // Fixed in the source, or zeros.
  std::string parameter_kinds;

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.symbol}, Field{2, m.signature}, Field{3, m.expressions},
          Field{4, m.parameter_sizes}, Field{5, m.registers}, Field{6, m.shared_bytes},
          Field{7, m.local_bytes}, Field{8, m.spill_bytes}, Field{9, m.launch_bound},
          Field{10, m.required_block}, Field{11, m.cluster}, Field{12, m.parameter_kinds});
  }
};

// Paths that a compile looked for in the client's folders and did not find. They are grouped by
// their first component: where that does not exist, one look settles hundreds.
struct AbsentPaths {
  std::string head;   // "1/cub".
  std::string tails;  // "/config.cuh\n/version.cuh\n"; a line may be empty.

  static void Fields(auto& m, auto visit) { visit(Field{1, m.head}, Field{2, m.tails}); }
};
std::vector<AbsentPaths> GroupAbsent(Strings logical_paths);

// What identifies a toolkit, by role: "ptxas", "headers", "host compiler".
struct ToolkitPart {
  std::string role;
  Digest digest;

  static void Fields(auto& m, auto visit) { visit(Field{1, m.role}, Field{2, m.digest}); }
};

// Holds for every client on which the `absent` paths are absent too.
struct Result {
  Digest source;      // SourceDigest() of the action.
  std::string image;  // A fatbin of one entry. Empty in a hint, which has only `absent`.
  Target target;
  Compiler compiler = Compiler::kAuto;
  CudaVersion toolkit;
  CudaVersion oldest_driver;
  std::string log;  // Names root N as "archd-N".
  std::vector<KernelFacts> kernels;
  Strings variables;  // Symbols of device variables.
  std::vector<AbsentPaths> absent;
  std::vector<ToolkitPart> toolkit_parts;
  std::string why_not_nvrtc;  // If the choice of compiler was the daemon's. Names roots as `log`.

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.source}, Field{2, m.image}, Field{3, m.target}, Field{4, m.compiler},
          Field{5, m.toolkit}, Field{6, m.oldest_driver}, Field{7, m.log}, Field{8, m.kernels},
          Field{9, m.variables}, Field{10, m.absent}, Field{11, m.toolkit_parts},
          Field{12, m.why_not_nvrtc});
  }
};

// What a root is called in logs, in __FILE__ and in line information.
inline constexpr std::string_view kRootPrefix = "archd-";

}  // namespace archd::impl
