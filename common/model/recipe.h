// What each tool is told.
#pragma once

#include "common/model/action.h"
#include "common/model/options.h"

namespace archd::impl {

// Raise this with any change to how sources become results: arguments, pruning, kernel facts.
inline constexpr uint64_t kKernelRecipeVersion = 4;

inline constexpr std::string_view kSpillWarningOption = "--warn-on-spills";

// Canonical options, sorted by the tool that takes them.
struct Recipe {
  Strings macros;  // Canonical -D and -U, in order.
  Strings pre_includes;
  Strings nvrtc;
  Strings nvcc;
  Strings ptxas;        // What the front-end options imply for a separate ptxas.
  Strings ptxas_extra;  // From -Xptxas.
  Strings tileiras;
  // Spills are in no section of a cubin; only ptxas tells them, given this option. `-v` is taken
  // only where warnings will not do: its time grows with the square of the number of kernels.
  std::string spill_option = std::string(kSpillWarningOption);
  Compiler forced = Compiler::kAuto;
  std::string forced_by;
  std::string source_date_epoch;
  bool prefers_nvrtc = false;
  bool debug = false;
  bool quiet = false;
  bool verbose_ptxas = false;
  bool relocatable = false;
  bool lto = false;
  bool tile_code = false;
  bool simt_code = true;
  // The compiler runs its own assembler, and no fast path is taken: archd does not know all that
  // the options mean.
  bool whole = false;
};
// Throws kInvalid if the options force another compiler than `asked`, or both.
Recipe MakeRecipe(const Strings& canonical, Compiler asked);

}  // namespace archd::impl
