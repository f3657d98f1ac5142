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
std::string ComposeText(const Job& job, const Recipe& recipe) {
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
std::string ComposeMacros(const Recipe& recipe) {
  std::string text;
  for (std::string_view macro : recipe.macros) {
    const bool define = Consume(macro, kDefineOption) || !Consume(macro, kUndefineOption);
    text += Format("\"-{}{}\"\n", define ? 'D' : 'U', Escaped(macro));
  }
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

std::string RunNvcc(const ToolkitLayout& layout, const Job& job, const Recipe& recipe, bool lto,
                    std::string& log) {
  Strings arguments = {
      layout.nvcc,
      lto ? "--ltoir" : "--ptx",
      "--output-file=tmp/code",
      "--compiler-bindir=" + layout.host_compiler,
      "--compiler-options=@tmp/macros",
      "--gpu-architecture=" +
          job.frontend.As(lto ? Target::Kind::kCubin : Target::Kind::kPtx).ToString(),
      "--Wno-deprecated-gpu-targets"};
  for (const std::string& folder : job.include_folders)
    arguments.push_back("--include-path=" + folder);
  for (const std::string& option : recipe.nvcc) {
    if (lto || option != kLtoOption) arguments.push_back(option);
  }
  arguments.push_back(NvccMainFile(job));
  RunTool(
      std::move(arguments),
      {Format("LD_PRELOAD={}", kTracerLibrary),
       Format("LD_LIBRARY_PATH={}/lib/archd", InstallPrefix()), Format("{}=1", kHideFolderVariable),
       Format("{}={}", kTraceVariable, GetEnv(kTraceVariable))},
      log);
  return ReadFile("tmp/code");
}

}  // namespace

// The user's own file name would reach nvcc's shell.
std::string NvccMainFile(const Job& job) { return JoinPath(FolderOf(job.main), "archd_main.cu"); }

Translation TranslateWithNvcc(const ToolkitLayout& layout, const Job& job, const Recipe& recipe,
                              std::string& log) {
  WriteFile(NvccMainFile(job), ComposeText(job, recipe));
  WriteFile("tmp/macros", ComposeMacros(recipe));
  Translation translation;
  if (!recipe.lto || !job.expressions.empty()) {
    translation.ptx = RunNvcc(layout, job, recipe, false, log);
    if (!job.expressions.empty()) TakeLoweredNames(job.expressions.size(), translation);
  }
  if (recipe.lto) {
    log.clear();
    translation.ptx.clear();
    translation.lto_ir = RunNvcc(layout, job, recipe, true, log);
  }
  return translation;
}

}  // namespace archd::impl
