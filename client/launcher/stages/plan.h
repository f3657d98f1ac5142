// The commands that nvcc would run for a call, so that the launcher can run them itself.
#pragma once

#include "client/launcher/call/nvcc_call.h"

namespace archd::impl::launcher {

struct Stage {
  enum class Kind {
    kPreprocess,
    kSplit,
    kDeviceCompile,
    kAssemble,
    kAssembleTiles,
    kPack,
    kHostCompile
  };

  bool runs_host_compiler() const {
    return kind == Kind::kPreprocess || kind == Kind::kHostCompile;
  }

  // Whether its result is kept by itself, for a call that misses as a whole.
  bool is_cached() const { return kind == Kind::kDeviceCompile || kind == Kind::kAssemble; }

  Kind kind;
  Strings words;   // The first is the program's path.
  Strings reads;   // Temporary files.
  Strings writes;  // Those that later stages can need; or the call's output.
  Strings unused;  // The other files that it writes.
  std::vector<size_t> after;
  std::optional<Invocation> unwrapped;  // What really runs, if the program is a wrapper.
  bool silent = false;                  // nvcc would not have run it.
};

struct StagePlan {
  // Temporary files go into `scratch`. Throws Uncached for a plan of any shape but the known ones.
  static StagePlan For(const NvccCall& call, const std::string& scratch);
  // The same, from what `nvcc --dryrun` printed.
  static StagePlan Read(const NvccCall& call, const std::string& scratch, std::string_view listing);

  // Learns what a wrapper makes of each call of the host compiler, and tells `call` of the options
  // that it adds. Throws Uncached.
  void UnwrapHostCompiler(NvccCall& call, const std::string& scratch, DigestTable& digests);

  std::vector<Stage> stages;
  WrapperCalls wrapper_calls;
  Strings environment;
  Strings temporary_files;
  std::string module_id_file;
  std::string notices;  // What nvcc itself has to say.
  uint32_t major_version = 0;
  uint32_t minor_version = 0;
};

}  // namespace archd::impl::launcher
