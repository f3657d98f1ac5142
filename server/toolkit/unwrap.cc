#include "server/toolkit/unwrap.h"

#include "common/base/attempt.h"
#include "common/wrapper/nvcc_setup.h"
#include "common/wrapper/probe.h"
#include "common/wrapper/recognize.h"
#include "common/wrapper/variables.h"

namespace archd::impl {
namespace {

// A wrapper may need the daemon's variables, as Spack's and Cray's do. Those that a compiler reads
// by itself are left out: nothing that the daemon was started with may reach a compile.
Strings WrapperEnvironment() {
  Strings environment = CurrentEnvironment();
  for (const std::string& variable : CompilerVariables(environment))
    std::erase(environment, variable);
  return environment;
}

RealCompiler Unwrap(const std::string& wrapper) {
  const TemporaryTree folder("archd-probe");
  const std::string source = folder.path() + "/probe.cpp";
  WriteFile(source, "");
  const Strings given = {wrapper, "-E", source};
  const Invocation call = WrapperProbe(given, WrapperEnvironment(), source).Finish();
  RealCompiler real{.program = call.arguments[0],
                    .variables = CompilerVariables(call.environment),
                    .wrappers = call.wrappers};
  if (const auto folders = GetVariable(call.environment, "LD_LIBRARY_PATH");
      folders != GetEnv("LD_LIBRARY_PATH"))
    SetVariable(real.variables, "LD_LIBRARY_PATH", folders);
  Strings* options = &real.options_before;
  for (const std::string& word : std::span(call.arguments).subspan(1)) {
    if (word == source) {
      options = &real.options_after;
    } else if (word != "-E") {
      options->push_back(word);
    }
  }
  return real;
}

void DropHostCompilerOption(Strings& options) {
  for (auto word = options.begin(); word != options.end();) {
    const size_t equals = word->find('=');
    if (!IsOneOf(word->substr(0, equals), "-ccbin --compiler-bindir")) {
      ++word;
      continue;
    }
    word = options.erase(word);
    if (equals == std::string::npos && word != options.end()) word = options.erase(word);
  }
}

}  // namespace

RealCompiler RealCompiler::OfHost(const std::string& path) {
  return IsRealHostCompiler(path.c_str()) ? RealCompiler{path} : Unwrap(path);
}

RealCompiler RealCompiler::OfNvcc(const std::string& path) {
  if (IsRealNvcc(path.c_str())) return {path};
  RealCompiler real = Unwrap(path);
  // The daemon names the host compiler itself, after it has unwrapped that too.
  DropHostCompilerOption(real.options_before);
  DropHostCompilerOption(real.options_after);
  UnsetVariable(real.variables, "NVCC_CCBIN");
  // If it has none that works, the daemon's own choice may.
  BestEffort("ask nvcc for its host compiler", [&] {
    const NvccSetup setup = NvccSetup::Of(path, WrapperEnvironment());
    if (setup.chose_host_compiler) real.host_compiler = setup.host_compiler;
  });
  return real;
}

}  // namespace archd::impl
