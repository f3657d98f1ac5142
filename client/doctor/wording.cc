#include "client/doctor/wording.h"

#include <unordered_set>

#include "common/image/names.h"

namespace archd::impl {
namespace {

std::string DescribeDriver(const CudaVersion& version) {
  const uint32_t branch = version.DriverBranch();
  return "CUDA " + version.ToString() + (branch != 0 ? Format(" (R{})", branch) : "");
}

std::string Holds(const Finding& finding) {
  Strings names;
  for (const EntryLabel& label : finding.holds) names.push_back(label.ToString());
  return Format("{} {}{}", finding.fatbins > 1 ? "they hold" : "it holds", Join(names, ", "),
                names.size() == 1 ? " only" : "");
}

// The architecture that the trapping kernels were written for, going by their names.
uint32_t TrapArchitecture(const Finding& finding) {
  const std::string names = Lower(Join(finding.kernels, " "));
  return names.contains("sm120") ? 120 : names.contains("sm100") ? 100 : 90;
}

}  // namespace

const char* VerdictName(Runs runs) {
  constexpr std::array<const char*, 5> kNames = {"native", "jit", "unknown", "not guaranteed",
                                                 "fails"};
  return kNames.at(static_cast<size_t>(runs));
}

std::string DescribeHost(const Host& host) {
  const std::string capability = Target::Device(host.sm).ToString();
  return (host.name.empty() ? "Capability " + capability
                            : Format("{} ({})", host.name, capability)) +
         (host.driver ? ", driver CUDA " + host.driver.ToString() : "");
}

std::string Reason(const Finding& finding, const Host& host) {
  const std::string device = Format("{} is {}", host.name.empty() ? "the device" : host.name,
                                    Target::Device(host.sm).ToString());
  const std::string driver = Format("needs a driver for {}, and this one supports {}",
                                    DescribeDriver(finding.needed_driver), host.driver.ToString());
  const bool has_tiles =
      std::ranges::contains(finding.holds, EntryLabel::Form::kTileIr, &EntryLabel::form);
  const char* portable = has_tiles ? "Tile IR" : "PTX";
  switch (finding.cause) {
    case Cause::kNone:
      return finding.runs == Runs::kNatively
                 ? Holds(finding)
                 : Format("{}; {}, so each new host compiles the {} at first use", Holds(finding),
                          device, portable);
    case Cause::kNoImage:
      return Format(
          "{}; {}{}. The program will say \"no kernel image\" (error 209), \"invalid device "
          "function\", or something further from the cause",
          Holds(finding), device,
          host.force_jit ? ", and CUDA_FORCE_PTX_JIT rules out cubins" : "");
    case Cause::kPtxTooNew:
      return Format("{}; {}, so only the {} fits, and that {}{}", Holds(finding), device, portable,
                    driver, has_tiles ? "" : " (error 222)");
    case Cause::kCubinTooNew:
      return Format("the cubin was built by CUDA {}, so it {}", finding.needed_driver.major,
                    driver);
    case Cause::kCompression:
      return Format(
          "the code is compressed with zstd, which {} (\"device kernel image is invalid\", error "
          "200)",
          driver);
    case Cause::kConcatenated:
      return Format("the code was packed with nvcc's -concat, which {}", driver);
    case Cause::kJitDisabled:
      return Format("{}; {}, and CUDA_DISABLE_PTX_JIT rules out the PTX (error 223)",
                    Holds(finding), device);
    case Cause::kTegra:
      return Format(
          "{}; {}, a Tegra GPU, which is not guaranteed to take a cubin built for another",
          Holds(finding), device);
    case Cause::kUnknownFormat:
      return Format("{}, in a form that is newer than CUDA {}, the last that this archd knows",
                    Holds(finding), CudaVersion::NewestKnown().ToString());
    case Cause::kTrap:
      return Format(
          "a CUTLASS kernel needs sm_{}a; the code that this device takes was built without those "
          "features, and only traps",
          TrapArchitecture(finding));
  }
  return {};
}

std::string Remedy(const FileReport& file, const Examination& examination, size_t host_number) {
  // Nobody but NVIDIA can spare one of its libraries a JIT compile.
  if (file.Overall(host_number) == Runs::kUnknown ||
      file.Overall(host_number) <=
          (file.system == System::kNvidia ? Runs::kAfterJit : Runs::kNatively))
    return {};
  const Host& host = examination.hosts()[host_number];
  const Finding& worst =
      file.findings[host_number][file.Excuses(file.findings[host_number][0], host_number) ? 1 : 0];
  if (worst.cause == Cause::kTrap && TrapArchitecture(worst) != host.sm) {
    return Format("run it on a device of capability {}, or choose a kernel written for this one",
                  Target::Device(TrapArchitecture(worst)).ToString());
  }
  // One build should serve every device that was asked about.
  std::vector<Target> targets;
  for (const Host& other : examination.hosts()) {
    const Target target{other.sm, worst.cause == Cause::kTrap && other.sm == host.sm
                                      ? Target::Suffix::kExact
                                      : Target::Suffix::kNone};
    if (std::count(targets.begin(), targets.end(), target) == 0) targets.push_back(target);
  }
  const std::string toolkits = ToolkitRange(targets, host.driver);
  std::string remedy;
  if (file.system == System::kNvidia) {
    remedy = Format("install this library's build for {}",
                    toolkits.empty() ? "a toolkit that supports the GPU" : toolkits);
  } else if (worst.cause == Cause::kCompression) {
    remedy = "rebuild with nvcc's --compress-mode=speed";
  } else if (worst.cause == Cause::kConcatenated) {
    remedy = "rebuild without -concat";
  } else {
    remedy = "rebuild with " + BuildSetting(file.system, targets);
    if (file.system == System::kCMake)
      remedy += Format(" (nvcc: {})", BuildSetting(System::kNvcc, targets));
    if (!toolkits.empty()) remedy += " and " + toolkits;
  }
  if (LastToolkit(host.sm).major == 12) remedy += ": this GPU needs a 12.x toolkit";
  if (worst.needed_driver)
    remedy = Format("update the driver to {} or newer, or {}", DescribeDriver(worst.needed_driver),
                    remedy);
  return remedy;
}

Strings KernelNames(const Finding& finding) {
  Strings names;
  std::unordered_set<std::string> seen;
  for (const std::string& symbol : finding.kernels) {
    std::string name = ShortName(Demangle(symbol));
    if (seen.insert(name).second) names.push_back(std::move(name));
  }
  return names;
}

}  // namespace archd::impl
