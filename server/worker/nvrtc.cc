#include <nvrtc.h>
#include <unistd.h>

#include "server/worker/heap.h"
#include "server/worker/tools.h"

namespace archd::impl {
namespace {

// One program. Workers exit after a job, so nothing needs to be destroyed.
class Program {
 public:
  Program(const SharedLibrary& library, const WorkerJob& job) : library_(library) {
    Check(ARCHD_FUNCTION(library, nvrtcCreateProgram)(&handle_, job.text.c_str(), job.main.c_str(),
                                                      0, nullptr, nullptr));
    for (const std::string& expression : job.expressions) {
      Check(ARCHD_FUNCTION(library, nvrtcAddNameExpression)(handle_, expression.c_str()));
    }
  }

  nvrtcResult Compile(const Strings& arguments) {
    return ARCHD_FUNCTION(library_, nvrtcCompileProgram)(
        handle_, static_cast<int>(arguments.size()), CStrings(arguments).data());
  }

  // `what` is "PTX", "CUBIN", "LTOIR", "TileIR" or "ProgramLog".
  std::string Output(const std::string& what) const {
    size_t size = 0;
    Check(library_.Get<decltype(nvrtcGetPTXSize)>(("nvrtcGet" + what + "Size").c_str())(handle_,
                                                                                        &size));
    std::string bytes(size, '\0');
    Check(library_.Get<decltype(nvrtcGetPTX)>(("nvrtcGet" + what).c_str())(handle_, bytes.data()));
    return bytes;
  }
  std::string Text(const std::string& what) const {
    std::string text = Output(what);
    std::erase(text, '\0');
    return text;
  }

  std::string Lowered(const std::string& expression) const {
    const char* name = nullptr;
    Check(ARCHD_FUNCTION(library_, nvrtcGetLoweredName)(handle_, expression.c_str(), &name));
    return name;
  }

  void Check(nvrtcResult result) const {
    if (result == NVRTC_SUCCESS) return;
    const bool rejected = result == NVRTC_ERROR_COMPILATION ||
                          result == NVRTC_ERROR_INVALID_OPTION ||
                          result == NVRTC_ERROR_NAME_EXPRESSION_NOT_VALID;
    Fail(rejected ? Code::kCompile : Code::kInternal, "NVRTC failed: {}",
         ARCHD_FUNCTION(library_, nvrtcGetErrorString)(result));
  }

 private:
  const SharedLibrary& library_;
  nvrtcProgram handle_ = nullptr;
};

// NVRTC reports success whether or not it made or took the precompiled header; only this line of
// the log tells. What precedes the line of a new header is all that its includes had to say.
void TakePrecompiledNotice(const WorkerJob& job, std::string& log) {
  const bool creating = job.step == WorkerJob::Step::kPrecompile;
  const std::string notice = Format("\"{}\": {} precompiled header file \"{}\"\n", job.main,
                                    creating ? "creating" : "using", job.precompiled);
  const size_t at = log.find(notice);
  if (at == std::string::npos || (creating && !FileStamp::Of(job.precompiled))) {
    Fail(Code::kUnavailable, "NVRTC declined the precompiled header: {}", log);
  }
  log.erase(at, creating ? std::string::npos : notice.size());
}

}  // namespace

Nvrtc::Nvrtc(const ToolkitLayout& layout, const std::string& scratch)
    : builtins_(layout.nvrtc_builtins, Code::kUnsupported),  // NVRTC asks for it by bare name.
      library_(layout.nvrtc, Code::kUnsupported),
      include_folders_(layout.include_folders) {
  int major = 0;
  int minor = 0;
  ARCHD_FUNCTION(library_, nvrtcVersion)(&major, &minor);
  version_ = {static_cast<uint32_t>(major), static_cast<uint32_t>(minor)};

  const Target oldest{Architectures().at(0)};
  WorkerJob job{.main = "warm.cu",
                .text = "#pragma nv_hdrstop\n__global__ void k(float* x) { *x = sqrtf(*x); }\n",
                .target = oldest,
                .frontend = oldest};
  if (library_.Find("nvrtcSetPCHHeapSize") != nullptr) {
    library_.Get<nvrtcResult(size_t)>("nvrtcSetPCHHeapSize")(kHeapBytes);
    job.step = WorkerJob::Step::kPrecompile;
    job.precompiled = Format("{}/warm-{}.pch", scratch, getpid());
  }
  Program(library_, job).Compile(Arguments(job, {}, true));
  unlink(job.precompiled.c_str());
}

std::vector<uint32_t> Nvrtc::Architectures() const {
  int count = 0;
  ARCHD_FUNCTION(library_, nvrtcGetNumSupportedArchs)(&count);
  std::vector<int> numbers(count);
  ARCHD_FUNCTION(library_, nvrtcGetSupportedArchs)(numbers.data());
  return {numbers.begin(), numbers.end()};
}

Strings Nvrtc::Arguments(const WorkerJob& job, const Recipe& recipe, bool assemble) const {
  Strings arguments = {
      "--gpu-architecture=" +
          job.frontend.As(assemble ? Target::Kind::kCubin : Target::Kind::kPtx).ToString(),
      "--device-as-default-execution-space"};  // CUTLASS needs it, and so do plain helper
                                               // functions.
  // The driver's cache would start the driver, and is one more place for a stale result.
  if (version_ >= CudaVersion{12, 9}) arguments.emplace_back("--no-cache");
  for (const Strings* folders : {&job.include_folders, &include_folders_}) {
    for (const std::string& folder : *folders) arguments.push_back("--include-path=" + folder);
  }
  for (const std::string& header : recipe.pre_includes) {
    const std::string beside = JoinPath(FolderOf(job.main), header);
    arguments.push_back("--pre-include=" + (FileStamp::Of(beside) ? beside : header));
  }
  Append(arguments, recipe.macros);
  Append(arguments, recipe.nvrtc);
  if (assemble) {
    arguments.push_back("--ptxas-options=" + recipe.spill_option);
    for (const std::string& option : recipe.ptxas_extra)
      arguments.push_back("--ptxas-options=" + option);
  }
  if (!job.precompiled.empty()) {
    arguments.push_back(
        (job.step == WorkerJob::Step::kPrecompile ? "--create-pch=" : "--use-pch=") +
        job.precompiled);
  }
  return arguments;
}

Translation Nvrtc::Translate(const WorkerJob& job, const Recipe& recipe, bool assemble,
                             std::string& log) const {
  Program program(library_, job);
  const nvrtcResult result = program.Compile(Arguments(job, recipe, assemble));
  log = program.Text("ProgramLog");
  // Building for an old GPU is no news to whoever has one.
  if (log.starts_with("nvrtc: warning: Architectures prior to")) log.erase(0, log.find('\n') + 1);
  program.Check(result);
  if (!job.precompiled.empty()) TakePrecompiledNotice(job, log);

  Translation translation;
  if (recipe.lto) {
    translation.lto_ir = program.Output("LTOIR");
  } else {
    if (assemble) translation.cubin = program.Output("CUBIN");
    if (recipe.simt_code) translation.ptx = program.Text("PTX");
  }
  if (recipe.tile_code) translation.tile_ir = program.Output("TileIR");
  for (const std::string& expression : job.expressions) {
    translation.lowered.push_back(program.Lowered(expression));
  }
  return translation;
}

}  // namespace archd::impl
