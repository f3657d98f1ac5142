#include "common/base/locations.h"
#include "common/image/ptx.h"
#include "common/trace/tracer.h"
#include "server/worker/tools.h"

namespace archd::impl {
namespace {

constexpr std::string_view kNameVariable = "archd_name_";

std::string Escaped(std::string_view text) {
  return ReplaceAll(ReplaceAll(text, "\\", "\\\\"), "\"", "\\\"");
}

// nvcc has no name expressions. A variable that holds each kernel's address instantiates it, and
// shows its symbol in the PTX.
std::string ComposeText(const WorkerJob& job, const Recipe& recipe) {
  std::string text;
  for (const std::string& header : recipe.pre_includes) text += Format("#include \"{}\"\n", header);
  text += Format("#line 1 \"{}\"\n", Escaped(job.main)) + job.text + "\n\n";
  for (size_t i = 0; i < job.expressions.size(); ++i) {
    std::string_view expression = Trim(job.expressions[i]);
    Consume(expression, "&");
    text += Format(
        "#line {} \"kernel name\"\nextern \"C\" {{ __device__ const void* {}{} = (const "
        "void*)(&{}); }}\n",
        i + 1, kNameVariable, i, expression);
  }
  return text;
}

// nvcc splits macros at commas and passes them through a shell. A response file takes them to the
// preprocessor as they are.
std::string ComposeHostOptions(const ToolkitLayout& layout, const WorkerJob& job,
                               const Recipe& recipe) {
  Strings options = layout.host_before;
  Append(options,
         {"-Wno-builtin-macro-redefined", Format("-D__BASE_FILE__=\"{}\"", Escaped(job.main))});
  for (std::string_view macro : recipe.macros) {
    const bool define = Consume(macro, kDefineOption) || !Consume(macro, kUndefineOption);
    options.push_back(Format("-{}{}", define ? 'D' : 'U', macro));
  }
  Append(options, layout.host_after);
  std::string text;
  for (const std::string& option : options) text += Format("\"{}\"\n", Escaped(option));
  return text;
}

// Takes the name variables out of the PTX again.
void TakeLoweredNames(size_t count, Translation& translation) {
  translation.lowered.resize(count);
  std::string kept;
  for (const std::string_view line : Split(translation.ptx, "\n")) {
    std::string_view name = PtxVariableName(line);
    const uint64_t index = Consume(name, kNameVariable) ? ParseNumber(name).value_or(count) : count;
    if (index >= count) {
      kept.append(line).push_back('\n');
    } else if (const size_t equals = line.find('='); equals != std::string_view::npos) {
      const auto words = Split(line.substr(equals + 1), " ();");  // "symbol" or "generic(symbol)".
      if (!words.empty()) translation.lowered[index] = words.back();
    }
  }
  translation.ptx = std::move(kept);
}

// `phase` is the options that say what to make, and for which architecture.
std::string RunNvcc(const ToolkitLayout& layout, const WorkerJob& job, const Recipe& recipe,
                    const Strings& phase, std::string& log) {
  Strings arguments = {layout.nvcc};
  Append(arguments, layout.nvcc_before);
  Append(arguments, phase);
  Append(arguments, {"--output-file=tmp/code", "--compiler-bindir=" + layout.host_compiler,
                     "--compiler-options=@tmp/host-options", "--Wno-deprecated-gpu-targets"});
  for (const std::string& folder : job.include_folders)
    arguments.push_back("--include-path=" + folder);
  for (const std::string& option : recipe.nvcc) {
    if (phase[0] == "--ltoir" || option != kLtoOption) arguments.push_back(option);
  }
  arguments.push_back(NvccMainFile(job));
  Append(arguments, layout.nvcc_after);
  Strings environment = layout.variables;
  const std::string_view libraries = GetVariable(layout.variables, "LD_LIBRARY_PATH");
  if (job.step == WorkerJob::Step::kNvcc) SetVariable(environment, "LD_PRELOAD", kTracerLibrary);
  SetVariable(environment, "LD_LIBRARY_PATH",
              Format("{}/lib/archd{}{}", InstallPrefix(), libraries.empty() ? "" : ":", libraries));
  SetVariable(environment, kHideFolderVariable, "1");
  SetVariable(environment, kTraceVariable, GetEnv(kTraceVariable));
  if (!recipe.source_date_epoch.empty())
    SetVariable(environment, kSourceDateVariable, recipe.source_date_epoch);
  log.clear();  // Each run repeats the front end's messages.
  RunTool(std::move(arguments), environment, log);
  return ReadFile("tmp/code");
}

Strings AssemblingPhase(const WorkerJob& job, const Recipe& recipe) {
  Strings phase = {"--cubin",
                   Format("--generate-code=arch={},code={}",
                          job.frontend.As(Target::Kind::kPtx).ToString(), job.target.ToString()),
                   "--ptxas-options=" + recipe.spill_option};
  for (const std::string& option : recipe.ptxas_extra) phase.push_back("--ptxas-options=" + option);
  return phase;
}

}  // namespace

// The user's own file name would reach nvcc's shell.
std::string NvccMainFile(const WorkerJob& job) {
  return JoinPath(FolderOf(job.main), "archd_main.cu");
}

std::string ListNvccMacros(const ToolkitLayout& layout, const WorkerJob& job, std::string& log) {
  WriteFile(NvccMainFile(job), job.text);
  WriteFile("tmp/host-options", ComposeHostOptions(layout, job, {}) + "-dM\n");
  return RunNvcc(layout, job, {}, {"--preprocess"}, log);
}

Translation TranslateWithNvcc(const ToolkitLayout& layout, const WorkerJob& job,
                              const Recipe& recipe, std::string& log) {
  WriteFile(NvccMainFile(job), ComposeText(job, recipe));
  WriteFile("tmp/host-options", ComposeHostOptions(layout, job, recipe));
  const auto run = [&](const char* phase, Target::Kind kind) {
    return RunNvcc(layout, job, recipe,
                   {phase, "--gpu-architecture=" + job.frontend.As(kind).ToString()}, log);
  };
  Translation translation;
  if (recipe.simt_code && (!recipe.lto || !job.expressions.empty())) {
    translation.ptx = run("--ptx", Target::Kind::kPtx);
    if (!job.expressions.empty()) TakeLoweredNames(job.expressions.size(), translation);
  }
  if (recipe.tile_code) {
    translation.tile_ir = run("--tilebc", Target::Kind::kPtx);
  } else if (recipe.lto) {
    translation.ptx.clear();
    translation.lto_ir = run("--ltoir", Target::Kind::kCubin);
  } else if (recipe.whole && !job.target.is_ptx()) {
    translation.cubin = RunNvcc(layout, job, recipe, AssemblingPhase(job, recipe), log);
  }
  return translation;
}

}  // namespace archd::impl
