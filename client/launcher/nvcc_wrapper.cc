#include "client/launcher/nvcc_wrapper.h"

#include "client/launcher/stages/signals.h"
#include "common/base/attempt.h"
#include "common/base/codec.h"
#include "common/base/locations.h"
#include "common/wrapper/catcher.h"
#include "common/wrapper/probe.h"

namespace archd::impl::launcher {
namespace {

// The file that holds the stamp of a wrapper once that has started nvcc. Empty if there is no
// folder for it.
std::string MemoPath(const FileStamp& wrapper) {
  constexpr uint64_t kMaxMemos = 64;
  return Attempt(
             "remember a wrapper",
             [&] { return Format("{}/wrapper-{}", RuntimeFolder(), wrapper.inode % kMaxMemos); })
      .value_or("");
}

}  // namespace

WrapperEnd RunNvccWrapper(const std::string& wrapper, const Strings& words) {
  Command command{{wrapper}};
  Append(command.arguments, words);
  const std::string launcher = OwnProgram();

  // Waiting for the wrapper takes a tenth of a hit's time, and serves only to report one that
  // starts no nvcc. So it is left out for a wrapper that has started one before.
  const FileStamp stamp = FileStamp::Of(wrapper).value_or(FileStamp());
  const std::string memo = MemoPath(stamp);
  if (!Logs(Level::kInfo) && TryReadFile(memo) == Encode(stamp))
    Catcher::Exec(command.arguments, launcher);

  const Catcher catcher;
  command.environment = catcher.AddTo(CurrentEnvironment(), kLauncherVariable, launcher);
  const int status = HeldSignals().Run(std::move(command));
  const bool ran_nvcc = !catcher.Report().empty();
  if (ran_nvcc && !memo.empty()) ReplaceCacheFile(memo, Encode(stamp));
  return {status, ran_nvcc};
}

}  // namespace archd::impl::launcher
