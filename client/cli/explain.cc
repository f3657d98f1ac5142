// archctl explain.
#include "client/core/explain.h"

#include "client/cli/commands.h"
#include "client/cli/terminal.h"
#include "client/core/local_cache.h"

namespace archd::impl {

int Explain(const std::string& file, const SourceFlags& flags, bool with_key) {
  const Config config = Config::Load();
  if (file.empty()) {
    const std::string recent = ExplainRecent(config, 10);
    Print(recent.empty() ? "The local cache remembers no miss.\n" : recent);
    return kDone;
  }
  const std::string launched = ExplainRecent(config, 1, FullPath(file));
  Print(launched);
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
