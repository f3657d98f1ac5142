#define NVJITLINK_NO_INLINE
#include <nvJitLink.h>

#include <deque>

#include "common/image/cubin.h"
#include "common/image/fatbin.h"
#include "common/image/names.h"
#include "server/worker/tools.h"

namespace archd::impl {
namespace {

class Linker {
 public:
  Linker(const std::string& path, const Strings& arguments, std::string& log)
      : library_(path, Code::kUnsupported), log_(log) {
    Check(Function<nvJitLinkHandle*, uint32_t, const char**>("Create")(&handle_, arguments.size(),
                                                                       CStrings(arguments).data()));
  }

  void Add(nvJitLinkInputType type, std::string_view content, std::string_view file_name) {
    const std::string& bytes = kept_.emplace_back(content);
    const std::string& name = kept_.emplace_back(file_name);
    Check(Function<nvJitLinkHandle, nvJitLinkInputType, const void*, size_t, const char*>(
        "AddData")(handle_, type, bytes.data(), bytes.size(), name.c_str()));
  }

  std::string Finish() {
    Check(Function<nvJitLinkHandle>("Complete")(handle_));
    // Some versions report an unresolved symbol in the log alone.
    Check(Output("ErrorLog").contains("error") ? NVJITLINK_ERROR_INVALID_INPUT : NVJITLINK_SUCCESS);
    return Output("LinkedCubin");
  }

 private:
  // Every version has these functions under the name they got in 12.0, or in its major's first.
  template <class... Args>
  auto Function(const std::string& name) const -> nvJitLinkResult (*)(Args...) {
    const std::string plain = "nvJitLink" + name;
    const std::string symbol =
        library_.Find(plain.c_str()) != nullptr ? plain : "__" + plain + "_12_0";
    return library_.Get<nvJitLinkResult(Args...)>(symbol.c_str());
  }

  std::string Output(const std::string& what) const {
    size_t size = 0;
    Function<nvJitLinkHandle, size_t*>("Get" + what + "Size")(handle_, &size);
    std::string bytes(size, '\0');
    if (size > 0) Function<nvJitLinkHandle, void*>("Get" + what)(handle_, bytes.data());
    return bytes;
  }

  void Check(nvJitLinkResult result) {
    if (result == NVJITLINK_SUCCESS) return;
    if (handle_ != nullptr) log_ += ReplaceAll(Output("ErrorLog"), {"\0", 1}, "");
    Fail(Code::kCompile, "nvJitLink failed with error {}", static_cast<int>(result));
  }

  SharedLibrary library_;
  nvJitLinkHandle handle_ = nullptr;
  std::string& log_;
  std::deque<std::string> kept_;  // The linker holds on to the pointers that it is given.
};

Strings Arguments(const WorkerJob& job, const Recipe& recipe) {
  Strings arguments = {"-arch=" + job.target.ToString()};
  if (recipe.debug) arguments.emplace_back("-g");
  if (!recipe.lto) return arguments;
  // The code is generated only now, and the units' LTO-IR does not say how.
  arguments.emplace_back("-lto");
  const bool fast_math = std::ranges::contains(job.options, "--use_fast_math");
  for (const auto& [name, linker_name, otherwise] : {std::tuple("--ftz=", "-ftz", fast_math),
                                                     {"--prec-div=", "-prec-div", !fast_math},
                                                     {"--prec-sqrt=", "-prec-sqrt", !fast_math},
                                                     {"--fmad=", "-fma", true}}) {
    bool value = otherwise;
    for (std::string_view option : job.options) {
      if (Consume(option, name)) value = option == "true";
    }
    arguments.push_back(Format("{}={}", linker_name, value ? 1 : 0));
  }
  for (const std::string& option : recipe.ptxas) {
    if (option.starts_with("--maxrregcount=")) {
      arguments.push_back(option.substr(1));
    } else if (option == "--generate-line-info") {
      arguments.emplace_back("-lineinfo");
    } else if (option.starts_with("--Ofast-compile=") || option == "--warning-as-error" ||
               option.starts_with("--device-stack-protector=")) {
      arguments.push_back("-Xptxas=" + option);
    }
  }
  for (const std::string& option : recipe.ptxas_extra) arguments.push_back("-Xptxas=" + option);
  return arguments;
}

std::string LinkInputs(const ToolkitLayout& layout, const WorkerJob& job, const Recipe& recipe,
                       bool with_runtime, std::string& log) {
  Linker linker(layout.nvjitlink, Arguments(job, recipe), log);
  for (const std::string& input : job.inputs) {
    const std::string_view name = NameOf(input);
    const std::string image = ReadFile(input);
    const FatbinEntry entry = OnlyEntry(image);
    if (entry.kind == FatbinEntry::Kind::kCubin) {
      linker.Add(NVJITLINK_INPUT_CUBIN, entry.payload, name);
    } else {
      linker.Add(NVJITLINK_INPUT_FATBIN, image, name);
    }
  }
  if (with_runtime)
    linker.Add(NVJITLINK_INPUT_LIBRARY, ReadFile(layout.device_runtime), "libcudadevrt.a");
  return linker.Finish();
}

Strings UndefinedSymbols(std::string_view log) {
  Strings symbols;
  for (const std::string_view line : Split(log, "\n")) {
    if (line.contains("Undefined reference to '") ||
        line.contains("Unresolved extern function '")) {
      symbols.emplace_back(Split(line, "'").at(1));
    }
  }
  return symbols;
}

}  // namespace

std::string Link(const ToolkitLayout& layout, const WorkerJob& job, const Recipe& recipe,
                 std::string& log) {
  // The device runtime brings 32 kernels of its own, so it comes in only when something calls it.
  for (bool with_runtime = false;; with_runtime = true) {
    Strings undefined;
    try {
      std::string cubin = LinkInputs(layout, job, recipe, with_runtime, log);
      undefined = ReadCubin(ElfFile(cubin)).undefined;
      if (undefined.empty()) return cubin;
    } catch (const Error&) {
      undefined = UndefinedSymbols(log);
      if (undefined.empty()) throw;
    }
    log.clear();  // It blames whichever input came last.
    const bool calls_runtime =
        std::any_of(undefined.begin(), undefined.end(),
                    [](const std::string& symbol) { return symbol.contains("cuda"); });
    if (calls_runtime && !with_runtime && !layout.device_runtime.empty()) continue;
    for (std::string& symbol : undefined) symbol = Demangle(symbol);
    Fail(Code::kCompile, "no source defines {}", JoinSome(undefined, 20));
  }
}

}  // namespace archd::impl
