#include <nvFatbin.h>
#include <sys/wait.h>

#include "common/base/socket.h"
#include "common/image/fatbin.h"
#include "common/image/ptx.h"
#include "common/image/tile_ir.h"
#include "common/model/limits.h"
#include "server/worker/tools.h"

namespace archd::impl {

namespace {

void RequireSuccess(std::string_view tool, int status, std::string_view output) {
  if (status == 0) return;
  const std::string message = Format("{} {}", tool, DescribeStatus(status));
  // A shell reports its child's signal as 128 and more; nvcc and gcc say it in words.
  const int code = WEXITSTATUS(status);
  if (WIFSIGNALED(status) || (code > 128 && code < 160) ||
      output.contains("' died due to signal") || output.contains(" signal terminated program")) {
    throw ToolKilled(Code::kInternal, message + ": a compiler was killed or crashed");
  }
  Fail(output.contains("No space left on device") ? Code::kInternal : Code::kCompile, "{}",
       message);
}

}  // namespace

void RunTool(Strings arguments, const Strings& extra_environment, std::string& log) {
  const std::string name(NameOf(arguments[0]));
  Strings environment = ToolEnvironment();
  for (const std::string_view variable : extra_environment) {
    const size_t equals = variable.find('=');
    SetVariable(environment, variable.substr(0, equals), variable.substr(equals + 1));
  }
  const Finished finished =
      Run({std::move(arguments), std::move(environment)}, kNever, limits::kLogBytes);
  log += finished.output;
  RequireSuccess(name, finished.status, finished.output);
}

std::string Assemble(const Fd& daemon, const std::string& ptx, std::string& log) {
  SendFrame(daemon, Encode(WorkerReport{.ptx = ptx, .wants_cubin = true}));
  const std::optional<std::string> frame = ReceiveFrame(daemon);
  if (!frame) Fail(Code::kUnavailable, "the daemon has ended the job");
  auto assembly = Decode<Assembly>(*frame);
  log += assembly.log;
  RequireSuccess("ptxas", static_cast<int>(assembly.status), assembly.log);
  if (assembly.cubin.empty()) Fail(Code::kInternal, "ptxas wrote no cubin");
  return std::move(assembly.cubin);
}

void AssembleTiles(const ToolkitLayout& layout, const Target& target, const Recipe& recipe,
                   Translation& code, std::string& log) {
  if (recipe.simt_code && !HasTileFunctions(code.tile_ir)) return code.tile_ir.clear();
  if (!ReadPtx(code.ptx).kernels.empty()) {
    Fail(Code::kUnsupported,
         "the source has tile kernels and ordinary ones, and a module holds one kind. Build it "
         "twice, with -tile-only and with -simt-only");
  }
  if (recipe.relocatable) Fail(Code::kUnsupported, "tile kernels cannot be linked");
  if (layout.tileiras.empty())
    Fail(Code::kUnsupported, "tile kernels need tileiras, which the daemon's toolkit lacks");
  WriteFile("tmp/code.tilebc", code.tile_ir);
  Strings arguments = {layout.tileiras, Format("--gpu-name=sm_{}", target.sm), "tmp/code.tilebc",
                       "--output-file=tmp/code.cubin"};
  Append(arguments, recipe.tileiras);
  RunTool(std::move(arguments), {}, log);
  code.ptx.clear();
  code.cubin = ReadFile("tmp/code.cubin");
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
  if (!code.tile_ir.empty() && target.is_ptx()) {
    using AddTileIr = nvFatbinResult(nvFatbinHandle, const void*, size_t, const char*, const char*);
    check(nvfatbin.Get<AddTileIr>("nvFatbinAddTileIR")(handle, code.tile_ir.data(),
                                                       code.tile_ir.size(), nullptr, ""));
  } else if (!code.cubin.empty()) {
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
