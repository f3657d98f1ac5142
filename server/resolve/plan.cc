#include "server/resolve/plan.h"

namespace archd::impl {
namespace {

using Kind = Target::Kind;
using Suffix = Target::Suffix;
using Candidates = std::vector<std::shared_ptr<const Toolkit>>;

std::string Describe(const Target& target) {
  return target.kind == Kind::kDevice ? "a device of capability " + target.ToString()
                                      : target.ToString();
}

std::string Versions(const Candidates& toolkits) {
  Strings versions;
  for (const auto& toolkit : toolkits) versions.push_back(toolkit->info().version.ToString());
  return Join(versions, ", ");
}

// Keeps the toolkits that pass `test`; if none does, fails with `explain` of those that were left.
void Narrow(Candidates& candidates, const auto& test, const auto& explain) {
  if (std::none_of(candidates.begin(), candidates.end(),
                   [&](const auto& toolkit) { return test(*toolkit); })) {
    throw Error(Code::kUnsupported, explain());
  }
  std::erase_if(candidates, [&](const auto& toolkit) { return !test(*toolkit); });
}

std::string Problems(const Candidates& toolkits) {
  std::string text;
  for (const auto& toolkit : toolkits) {
    const ToolkitInfo& info = toolkit->info();
    if (!info.problem.empty()) text += Format(" {}: {}.", info.folder, info.problem);
  }
  return text;
}

bool MeetsNeeds(const Target& frontend, const std::vector<Target>& needs) {
  return needs.empty() || std::any_of(needs.begin(), needs.end(), [&](const Target& need) {
           return frontend.suffix >= need.suffix &&
                  RunsOn(need.As(Kind::kPtx), frontend.sm) == Fit::kYes;
         });
}

bool DriverLoads(const CudaVersion& driver, const Toolkit& toolkit, const Target& target) {
  const CudaVersion& version = toolkit.info().version;
  // Cubins load on any driver of their major version; PTX needs a driver that knows its ISA.
  return !driver || (target.is_ptx() ? driver >= version : driver.major >= version.major);
}

// A device gets every feature it has, so that CUTLASS's kernels for it work rather than trap.
Variant ExactVariant(const TargetSpec& spec) {
  Target target = spec.target;
  if (target.kind == Kind::kDevice) {
    target = {target.sm, spec.virtual_arch ? spec.virtual_arch.suffix
                         : target.sm >= 90 ? Suffix::kExact
                                           : Suffix::kNone};
  }
  if (!spec.virtual_arch) return {target, target.As(Kind::kPtx)};
  const Target frontend = spec.virtual_arch.As(Kind::kPtx);
  if (RunsOn(frontend, target.sm) != Fit::kYes || (target.is_ptx() && target != frontend)) {
    Fail(Code::kUnsupported, "code compiled as {} cannot be built for {}", frontend.ToString(),
         Describe(spec.target));
  }
  target.suffix = std::max(target.suffix, frontend.suffix);
  return {target, frontend};
}

// For a device that no toolkit knows: a cubin of its family, or else PTX.
std::optional<Plan> Fallback(const Candidates& candidates, const TargetSpec& spec) {
  for (const Kind kind : {Kind::kCubin, Kind::kPtx}) {
    for (const auto& toolkit : candidates) {
      const std::vector<uint32_t>& known = toolkit->info().architectures;
      for (auto sm = known.rbegin(); sm != known.rend(); ++sm) {
        Target target{*sm, *sm >= 100 && kind == Kind::kCubin ? Suffix::kFamily : Suffix::kNone,
                      kind};
        if (!toolkit->Supports(target)) target.suffix = Suffix::kNone;
        if (RunsOn(target, spec.target.sm) == Fit::kYes && MeetsNeeds(target, spec.needs) &&
            DriverLoads(spec.driver, *toolkit, target)) {
          return Plan{toolkit, {target, target.As(Kind::kPtx)}};
        }
      }
    }
  }
  return std::nullopt;
}

std::string ExplainTarget(const Candidates& candidates, const Target& target, const Target& asked) {
  const std::string start =
      Format("the daemon's CUDA {} cannot build for {}", Versions(candidates), Describe(asked));
  if (const CudaVersion last = LastToolkit(target.sm); last && last.major < 12) {
    return Format("{}: it needs CUDA {} or older, and archd works with 12.0 and newer", start,
                  last.ToString());
  } else if (last) {
    return Format(
        "{}: it needs a 12.x toolkit. Add one with `deploy/install-toolkit {}`, then restart the "
        "daemon",
        start, last.ToString());
  }
  if (const CudaVersion first = FirstToolkit(target)) {
    return Format("{}: it needs CUDA {} or newer. Add a toolkit with `deploy/install-toolkit`",
                  start, first.ToString());
  }
  return start + ", which is not an architecture that it knows";
}

std::string ExplainDriver(const Candidates& candidates, const TargetSpec& spec,
                          const Target& target) {
  const CudaVersion& oldest = candidates.back()->info().version;
  const CudaVersion needed = target.is_ptx() ? oldest : CudaVersion{oldest.major, 0};
  const uint32_t branch = needed.DriverBranch();
  return Format(
      "the driver supports CUDA {}, and cannot load {} from the daemon's CUDA {}. Update the "
      "driver to CUDA {}{}, or add a toolkit with `deploy/install-toolkit {}`",
      spec.driver.ToString(), target.ToString(), Versions(candidates), needed.ToString(),
      branch != 0 ? Format(" (R{})", branch) : "", spec.driver.ToString());
}

Candidates Capable(const ToolkitSet& set, const TargetSpec& spec, const Recipe& recipe) {
  Candidates candidates = set.toolkits;
  Narrow(
      candidates, [](const Toolkit& toolkit) { return toolkit.usable(); },
      [&] {
        return Format(
            "the daemon has no usable CUDA toolkit.{} Give it one with --toolkit, or run "
            "`deploy/install-toolkit`",
            Problems(candidates));
      });
  if (!spec.toolkit.empty()) {
    Narrow(
        candidates,
        [&](const Toolkit& toolkit) { return toolkit.info().version.Matches(spec.toolkit); },
        [&] {
          return Format(
              "the request pins CUDA {0}, and the daemon has {1}. Add it with "
              "`deploy/install-toolkit {0}`",
              spec.toolkit, Versions(candidates));
        });
  }
  for (const Compiler compiler :
       {recipe.forced, recipe.relocatable ? Compiler::kNvJitLink : Compiler::kAuto}) {
    if (compiler == Compiler::kAuto) continue;
    Narrow(
        candidates, [&](const Toolkit& toolkit) { return toolkit.Has(compiler); },
        [&] {
          return Format("the request needs {}, which the daemon's CUDA {} does not offer.{}",
                        CompilerName(compiler), Versions(candidates), Problems(candidates));
        });
  }
  if (spec.virtual_arch) {
    Narrow(
        candidates, [](const Toolkit& toolkit) { return toolkit.HasAssembler(); },
        [&] {
          return Format("a virtual architecture needs ptxas, which the daemon's CUDA {} lacks",
                        Versions(candidates));
        });
  }
  if (spec.reads_ptx_of) {
    Narrow(
        candidates,
        [&](const Toolkit& toolkit) { return toolkit.info().version >= spec.reads_ptx_of; },
        [&] {
          return Format(
              "the PTX is too new for the daemon's CUDA {}. Add a toolkit with "
              "`deploy/install-toolkit {}`",
              Versions(candidates), spec.reads_ptx_of.ToString());
        });
    // The assembler of the driver's own release makes what its JIT would.
    std::stable_partition(candidates.begin(), candidates.end(), [&](const auto& toolkit) {
      return toolkit->info().version == spec.driver;
    });
    return candidates;
  }
  // A toolkit with nvcc takes every source that one without it does, and more.
  std::stable_partition(candidates.begin(), candidates.end(),
                        [](const auto& toolkit) { return toolkit->Has(Compiler::kNvcc); });
  return candidates;
}

}  // namespace

Plan MakePlan(const ToolkitSet& set, const TargetSpec& spec, const Recipe& recipe) {
  const Variant variant = ExactVariant(spec);
  if (!MeetsNeeds(variant.frontend, spec.needs)) {
    Strings needs;
    for (const Target& need : spec.needs) {
      needs.push_back(need.As(Kind::kCubin).ToString() +
                      (need.suffix == Suffix::kNone ? " or newer" : ""));
    }
    Fail(Code::kUnsupported, "the source needs {}, and cannot be built for {}",
         Join(needs, ", or "), Describe(spec.virtual_arch ? variant.frontend : spec.target));
  }
  if (recipe.relocatable && variant.target.is_ptx()) {
    Fail(Code::kUnsupported, "linking gives a cubin, not PTX; ask for {}",
         variant.target.As(Kind::kCubin).ToString());
  }
  Candidates candidates = Capable(set, spec, recipe);
  const auto knows = [&](const Toolkit& toolkit) {
    return toolkit.Supports(variant.target) &&
           (spec.reads_ptx_of || toolkit.Supports(variant.frontend));
  };
  const auto loads = [&](const Toolkit& toolkit) {
    return DriverLoads(spec.driver, toolkit, variant.target);
  };
  for (const auto& toolkit : candidates) {
    if (knows(*toolkit) && loads(*toolkit)) return {toolkit, variant};
  }
  if (spec.target.kind == Kind::kDevice && !spec.virtual_arch) {
    const auto plan = Fallback(candidates, spec);
    if (plan && !(recipe.relocatable && plan->variant.target.is_ptx())) return *plan;
  }
  Narrow(candidates, knows, [&] {
    const bool target_known =
        std::any_of(candidates.begin(), candidates.end(),
                    [&](const auto& toolkit) { return toolkit->Supports(variant.target); });
    return target_known ? ExplainTarget(candidates, variant.frontend, variant.frontend)
                        : ExplainTarget(candidates, variant.target, spec.target);
  });
  throw Error(Code::kUnsupported, ExplainDriver(candidates, spec, variant.target));
}

}  // namespace archd::impl
