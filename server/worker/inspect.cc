#include "server/worker/inspect.h"

#include <numeric>
#include <unordered_map>

#include "common/image/names.h"
#include "common/image/ptx.h"
#include "common/image/tile_ir.h"
#include "common/image/traps.h"

namespace archd::impl {
namespace {

using KernelsBySymbol = std::unordered_map<std::string_view, KernelFacts*>;

// Reads what ptxas says of spills, and takes out of the log what the user did not ask for.
void TakeStatistics(const Recipe& recipe, const KernelsBySymbol& kernels, std::string& log) {
  std::string kept;
  KernelFacts* kernel = nullptr;
  for (std::string_view rest = log; !rest.empty();) {
    const std::string_view line = rest.substr(0, std::min(rest.find('\n'), rest.size() - 1) + 1);
    rest.remove_prefix(line.size());
    const size_t spills = line.find(" bytes spill stores");
    const bool warns = line.contains("Registers are spilled to local memory in function '");
    if (warns || line.contains(": Function properties for ")) {
      const auto found = kernels.find(warns ? Split(line, "'").at(1) : Split(line, " \n").back());
      kernel = found != kernels.end() ? found->second : nullptr;
    }
    if (spills != std::string_view::npos && spills > 0 && kernel != nullptr) {
      kernel->spill_bytes =
          ParseNumber(line.substr(0, spills).substr(line.rfind(' ', spills - 1) + 1)).value_or(0);
    }
    const bool statistic =
        (line.substr(0, 24).contains("ptxas info") && !line.contains("Performance Loss")) ||
        line.contains(" bytes stack frame, ") ||
        (warns && recipe.spill_option == kSpillWarningOption);
    if (recipe.verbose_ptxas || !statistic) kept += line;
  }
  log = Trim(kept).empty() ? "" : kept;
}

void NameKernels(const WorkerJob& job, const Translation& code, const KernelsBySymbol& kernels,
                 Result& result) {
  for (size_t i = 0; i < code.lowered.size(); ++i) {
    const std::string& symbol = code.lowered[i];
    if (const auto found = kernels.find(symbol); found != kernels.end()) {
      found->second->expressions.push_back(job.expressions[i]);
    } else if (!code.lto_ir.empty()) {  // No kernel exists before the link, which needs the names.
      result.kernels.push_back({.symbol = symbol, .expressions = {job.expressions[i]}});
    } else if (std::count(result.variables.begin(), result.variables.end(), symbol) == 0) {
      Fail(Code::kCompile, "'{}' is neither a kernel nor a device variable", job.expressions[i]);
    }
  }
}

}  // namespace

void Inspect(const WorkerJob& job, const Recipe& recipe, const Translation& code, Result& result) {
  Contents contents;
  if (!code.cubin.empty()) {
    const ElfFile cubin(code.cubin);
    contents = ReadCubin(cubin);
    const bool is_portable = !code.tile_ir.empty() && job.target.is_ptx();
    result.oldest_driver =
        is_portable ? TileIrVersion(code.tile_ir) : CudaVersion{CubinToolkit(cubin).major, 0};
  } else if (const auto header = ReadPtxHeader(code.ptx)) {
    contents = ReadPtx(code.ptx);
    result.oldest_driver = header->oldest_driver;
  }
  if (job.step == WorkerJob::Step::kLink) {  // These are the device runtime's.
    std::erase_if(contents.kernels, [](const KernelFacts& kernel) {
      return kernel.symbol.contains("16memcpy_3d_device") ||
             kernel.symbol.contains("16memset_3d_device");
    });
  }
  result.kernels = std::move(contents.kernels);
  result.variables = std::move(contents.variables);
  std::sort(result.kernels.begin(), result.kernels.end(),
            [](const KernelFacts& a, const KernelFacts& b) { return a.symbol < b.symbol; });
  KernelsBySymbol kernels;
  for (KernelFacts& kernel : result.kernels) {
    kernel.signature = Demangle(kernel.symbol);
    kernels.emplace(kernel.symbol, &kernel);
    if (std::accumulate(kernel.parameter_sizes.begin(), kernel.parameter_sizes.end(), 0U) > 4096) {
      result.oldest_driver = std::max(result.oldest_driver, CudaVersion{12, 1});
    }
  }
  Contents in_ptx = code.cubin.empty() ? Contents() : ReadPtx(code.ptx);
  for (KernelFacts& declared : in_ptx.kernels) {
    if (const auto found = kernels.find(declared.symbol); found != kernels.end())
      found->second->parameter_kinds = std::move(declared.parameter_kinds);
  }
  TakeStatistics(recipe, kernels, result.log);
  NameKernels(job, code, kernels, result);
  if (job.frontend.suffix == Target::Suffix::kNone &&
      HasCutlassTrap(code.cubin.empty() ? code.ptx : code.cubin)) {
    result.log += Format(
        "warning: a CUTLASS kernel here needs an architecture-specific target, such as sm_90a for "
        "Hopper; built for {} it only traps\n",
        job.target.ToString());
  }
}

}  // namespace archd::impl
