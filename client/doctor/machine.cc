#include "client/doctor/machine.h"

#include <set>

#include "client/doctor/systems.h"
#include "client/doctor/wording.h"
#include "client/driver/driver.h"
#include "common/base/attempt.h"
#include "common/base/process.h"
#include "common/wrapper/nvcc_setup.h"

namespace archd::impl {
namespace {

// What a compiler prints, or nothing if it fails.
std::string Ask(const Strings& command) {
  return Attempt("ask a compiler", [&] { return OutputOf({command}); }).value_or("");
}

// The digits and dots after `mark`.
std::string NumberAfter(std::string_view text, std::string_view mark) {
  const size_t at = text.find(mark);
  if (at == std::string_view::npos) return {};
  text.remove_prefix(at + mark.size());
  return std::string(ConsumeWhile(text, [](char c) { return IsDigit(c) || c == '.'; }));
}

// Each nvcc, and why a build might take it.
std::vector<std::pair<std::string, std::string>> FindCompilers() {
  std::vector<std::pair<std::string, std::string>> found;
  std::set<std::string> seen;
  const auto add = [&](std::string_view folder, const char* reason) {
    const std::string nvcc = FindOnPath("nvcc", folder);
    if (!nvcc.empty() && seen.insert(RealPath(nvcc)).second) found.emplace_back(nvcc, reason);
  };
  const std::string path = GetEnv("PATH");
  for (const std::string_view folder : Split(path, ":"))
    add(folder, found.empty() ? "first on PATH" : "later on PATH");
  for (const char* variable : {"CONDA_PREFIX", "CUDA_HOME", "CUDA_PATH"}) {
    if (!GetEnv(variable).empty()) add(GetEnv(variable) + "/bin", variable);
  }
  add("/usr/local/cuda/bin", "not on PATH");
  return found;
}

uint64_t NewestGcc(const std::string& root) {
  for (const char* folder :
       {"include", "targets/x86_64-linux/include", "targets/sbsa-linux/include"}) {
    const std::string header =
        TryReadFile(Format("{}/{}/crt/host_config.h", root, folder)).value_or("");
    if (const auto newest = ParseNumber(NumberAfter(header, "#if __GNUC__ > "))) return *newest;
  }
  return UINT64_MAX;
}

// A wrapper may lead to another folder, and choose the host compiler.
NvccSetup SetupOf(const std::string& nvcc) {
  // This fails with no host compiler, which is a check of its own.
  return Attempt("examine nvcc", [&] { return NvccSetup::Of(nvcc, CurrentEnvironment()); })
      .value_or(NvccSetup{std::string(FolderOf(FolderOf(RealPath(nvcc)))), FindOnPath("g++")});
}

void CheckHostCompiler(const std::string& nvcc, const NvccSetup& setup, Check& check) {
  if (setup.host_compiler.empty()) return;
  const std::string version(Trim(Ask({setup.host_compiler, "-dumpfullversion"})));
  if (setup.chose_host_compiler)
    check.finding += Format(", with the host compiler {}", setup.host_compiler);
  const uint64_t gcc = ParseNumber(version.substr(0, version.find('.'))).value_or(0);
  const uint64_t newest = NewestGcc(setup.toolkit);
  // nvcc has the last word: its wrapper may allow an unsupported compiler.
  if (gcc <= newest ||
      Ask({nvcc, "--preprocess", "--x=cu", "/dev/null"}).contains("cuda_runtime.h"))
    return;
  check.problems.push_back(
      Format("it takes gcc {0} or older, and the host compiler is {1}; install g++-{0} and pass "
             "-ccbin g++-{0}",
             newest, gcc));
}

Check CheckToolkit(const std::string& nvcc, const NvccSetup& setup, const std::string& reason,
                   const std::vector<Host>& hosts) {
  const std::string release = NumberAfter(Ask({nvcc, "--version"}), "release ");
  if (release.empty()) return {"toolkit", nvcc, {"it does not run"}};
  const CudaVersion version = CudaVersion::Parse(release);
  const std::string& root = setup.toolkit;
  const bool conda = IsFolder(root + "/conda-meta");
  Check check{"toolkit", Format("CUDA {} at {} ({}{})", version.ToString(), nvcc, reason,
                                conda ? ", a conda environment" : "")};
  const std::string home = GetEnv("CUDA_HOME").empty() ? "/usr/local/cuda" : GetEnv("CUDA_HOME");
  if (reason == "first on PATH" && (conda || !GetEnv("CUDA_HOME").empty()) &&
      FileStamp::Of(home + "/bin/nvcc") && SetupOf(home + "/bin/nvcc").toolkit != root) {
    check.problems.push_back(
        Format("builds that follow PATH take it, and others take {}; put the one that you mean "
               "first on PATH",
               home));
  }
  CheckHostCompiler(nvcc, setup, check);
  for (const Host& host : hosts) {
    const CudaVersion last = LastToolkit(host.sm);
    if ((last && version > last) || version < FirstToolkit({host.sm})) {
      check.problems.push_back(
          Format("it cannot build for {}, which needs {}", DescribeHost({host.name, host.sm}),
                 last ? "CUDA " + last.ToString() + " or older"
                      : "CUDA " + FirstToolkit({host.sm}).ToString() + " or newer"));
    }
  }
  if (!hosts.empty() && version.major > hosts[0].driver.major) {
    check.problems.push_back(
        Format("the driver supports CUDA {}, and loads nothing that it builds; update the driver",
               hosts[0].driver.ToString()));
  } else if (!hosts.empty() && version > hosts[0].driver) {
    check.finding += "; its cubins load, but its PTX is too new for the driver";
  }
  return check;
}

}  // namespace

std::vector<Host> VisibleHosts() {
  std::vector<Host> hosts;
  for (const Device& device : Device::All()) {
    hosts.push_back({device.Name(), device.sm, device.driver, GetEnv("CUDA_FORCE_PTX_JIT") == "1",
                     GetEnv("CUDA_DISABLE_PTX_JIT") == "1"});
  }
  return hosts;
}

std::vector<Check> CheckMachine() {
  std::vector<Check> checks;
  std::vector<Host> hosts;
  try {
    hosts = VisibleHosts();
    for (const Host& host : hosts)
      checks.push_back({Format("device {}", checks.size()), DescribeHost({host.name, host.sm})});
    checks.push_back({"driver", "supports CUDA " + hosts[0].driver.ToString()});
  } catch (const Error& error) {
    // A build host needs no GPU; but a driver that is installed and does not start is a fault.
    const std::string_view why = error.what();
    checks.push_back(
        {"device", Format("none {}", why.substr(std::min(why.find('('), why.size())))});
    if (why.contains("kernel module"))
      checks.back().problems.emplace_back("the driver does not start");
  }
  const std::string compiler = FindOnPath("g++");
  const std::string gcc =
      compiler.empty() ? "" : std::string(Trim(Ask({compiler, "-dumpfullversion"})));
  const auto compilers = FindCompilers();
  checks.push_back({"host compiler", gcc.empty() ? "none" : Format("g++ {} at {}", gcc, compiler)});
  if (gcc.empty() && !compilers.empty())
    checks.back().problems.emplace_back("nvcc needs one; install g++");
  std::set<std::pair<std::string, std::string>> seen;
  for (const auto& [nvcc, reason] : compilers) {
    const NvccSetup setup = SetupOf(nvcc);
    if (seen.emplace(setup.toolkit, setup.host_compiler).second)
      checks.push_back(CheckToolkit(nvcc, setup, reason, hosts));
  }
  if (compilers.empty()) checks.push_back({"toolkit", "none; a client of archd needs none"});
  return checks;
}

}  // namespace archd::impl
