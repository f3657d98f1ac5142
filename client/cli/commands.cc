#include "client/cli/commands.h"

#include "client/core/config.h"
#include "common/model/options.h"

namespace archd::impl {

Request SourceFlags::ToRequest() const {
  Request request{.expressions = kernels, .compiler = ParseCompiler(compiler)};
  for (const std::string& folder : include_folders)
    request.options.push_back(IncludeOption(folder));
  for (const std::string& macro : macros) Append(request.options, {"-D", macro});
  Append(request.options, options);
  request.spec.toolkit = CanonicalPin(toolkit);
  request.spec.needs = Target::ParseList(needs);
  if (!driver.empty()) request.spec.driver = CudaVersion::Parse(driver);
  if (!virtual_arch.empty()) request.spec.virtual_arch = Target::Parse(virtual_arch);
  return request;
}

ExitStatus ExitStatusOf(Code code) {
  switch (code) {
    case Code::kCompile:
    case Code::kUnsupported:
    case Code::kNotFound:
      return kAnswerIsNo;
    case Code::kInvalid:
    case Code::kNoDevice:
    case Code::kDriver:
      return kWrongUsage;
    default:
      return kDaemonTrouble;
  }
}

}  // namespace archd::impl
