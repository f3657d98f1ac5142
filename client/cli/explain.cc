// archctl explain.
#include "client/core/explain.h"

#include "client/cli/commands.h"
#include "client/cli/terminal.h"
#include "client/core/local_cache.h"
#include "client/launcher/statistics.h"

namespace archd::impl {

int Explain(const std::string& file, const SourceFlags& flags, bool with_key) {
  const Config config = Config::Load();
  const std::string launched = launcher::ShowReports(
      LocalCache(config, config.endpoints[0]).folder(), file.empty() ? "" : FullPath(file), 10);
  Print(launched);
  if (file.empty()) {
    const std::string recent = ExplainRecent(config, 10);
    Print(recent.empty() && launched.empty() ? "The local cache remembers no miss.\n" : recent);
    return kDone;
  }
  Request request = flags.ToRequest();
  request.file = file;
  std::vector<Target> targets = flags.Targets();
  if (targets.empty()) targets.emplace_back();
  for (const Target& target : targets) {
    request.spec.target = target;
    const std::string text = ExplainRequest(config, request, with_key);
    Print(text.empty() && launched.empty()
              ? Format("The local cache remembers no request for {}.\n", FullPath(file))
              : text);
  }
  return kDone;
}

}  // namespace archd::impl
