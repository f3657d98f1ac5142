#include "client/launcher/nvcc_wrapper.h"

#include "client/launcher/stages/signals.h"
#include "common/wrapper/catcher.h"
#include "common/wrapper/probe.h"

namespace archd::impl::launcher {

WrapperEnd RunNvccWrapper(const std::string& wrapper, const Strings& words) {
  const Catcher catcher;
  Command command{
      {wrapper},
      catcher.AddTo(CurrentEnvironment(), kLauncherVariable, RealPath("/proc/self/exe"))};
  Append(command.arguments, words);
  const int status = HeldSignals().Run(std::move(command));
  return {status, !catcher.Report().empty()};
}

}  // namespace archd::impl::launcher
