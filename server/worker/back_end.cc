#include <nvFatbin.h>
#include <sys/wait.h>

#include "common/image/fatbin.h"
#include "common/model/limits.h"
#include "server/worker/tools.h"

namespace archd::impl {

void RunTool(Strings arguments, const Strings& extra_environment, std::string& log) {
  const std::string name(NameOf(arguments[0]));
  Strings environment = {"PATH=/usr/bin:/bin", "TMPDIR=tmp", "LC_ALL=C", kMallocTunables};
  Append(environment, extra_environment);
  const Finished finished =
      Run({std::move(arguments), std::move(environment)}, kNever, limits::kLogBytes);
  log += finished.output;
  if (finished.status == 0) return;
  const std::string message = Format("{} {}", name, DescribeStatus(finished.status));
  // A shell reports its child's signal as 128 and more; nvcc and gcc say it in words.
  const int code = WEXITSTATUS(finished.status);
  if (WIFSIGNALED(finished.status) || (code > 128 && code < 160) ||
      Contains(finished.output, "' died due to signal") ||
      Contains(finished.output, " signal terminated program")) {
    throw ToolKilled(Code::kInternal, message + ": a compiler was killed or crashed");
  }
  Fail(Contains(finished.output, "No space left on device") ? Code::kInternal : Code::kCompile,
       "{}", message);
}

std::string Assemble(const ToolkitLayout& layout, const std::string& ptx, const Target& target,
                     const Recipe& recipe, std::string& log) {
  WriteFile("tmp/code.ptx", ptx);
  Strings arguments = {layout.ptxas,    "-arch=" + target.ToString(),
                       "-m64",          recipe.spill_option,
                       "tmp/code.ptx",  "-o",
                       "tmp/code.cubin"};
  Append(arguments, recipe.ptxas);
  Append(arguments, recipe.ptxas_extra);
  RunTool(std::move(arguments), {}, log);
  return ReadFile("tmp/code.cubin");
}

std::string Pack(const SharedLibrary& nvfatbin, const Translation& code, const Target& target) {
  const auto check = [&](nvFatbinResult result) {
    if (result == NVFATBIN_SUCCESS) return;
    Fail(Code::kInternal, "nvFatbin failed for {}: {}", target.ToString(),
         ARCHD_FUNCTION(nvfatbin, nvFatbinGetErrorString)(result));
  };
  std::array<const char*, 1> options = {"-compress=false"};
  nvFatbinHandle handle = nullptr;
  check(ARCHD_FUNCTION(nvfatbin, nvFatbinCreate)(&handle, options.data(), options.size()));
  const std::string arch = target.Number();
  if (!code.cubin.empty()) {
    check(ARCHD_FUNCTION(nvfatbin, nvFatbinAddCubin)(handle, code.cubin.data(), code.cubin.size(),
                                                     arch.c_str(), nullptr));
  } else if (!code.lto_ir.empty()) {
    check(ARCHD_FUNCTION(nvfatbin, nvFatbinAddLTOIR)(handle, code.lto_ir.data(), code.lto_ir.size(),
                                                     arch.c_str(), nullptr, ""));
  } else {
    check(ARCHD_FUNCTION(nvfatbin, nvFatbinAddPTX)(handle, code.ptx.c_str(), code.ptx.size() + 1,
                                                   arch.c_str(), nullptr, ""));
  }
  size_t size = 0;
  check(ARCHD_FUNCTION(nvfatbin, nvFatbinSize)(handle, &size));
  if (size > limits::kImageBytes) {
    Fail(Code::kLimit, "the image has {}; the limit is {}", FormatSize(size),
         FormatSize(limits::kImageBytes));
  }
  std::string image(size, '\0');
  check(ARCHD_FUNCTION(nvfatbin, nvFatbinGet)(handle, image.data()));
  return image;
}

}  // namespace archd::impl
