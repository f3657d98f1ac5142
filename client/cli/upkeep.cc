// archctl cache, stop and purge.
#include <nlohmann/json.hpp>

#include "client/cli/ask.h"
#include "client/cli/commands.h"
#include "client/cli/terminal.h"

namespace archd::impl {

int ShowCache(bool clear, bool json) {
  const Config config = Config::Load();
  const LocalCache::Usage usage = clear ? LocalCache::Clear(config) : LocalCache::Measure(config);
  if (json) {
    PrintJson({{"folder", config.cache_folder},
               {"entries", usage.entries},
               {"bytes", usage.bytes},
               {"damaged", usage.damaged},
               {"limit_bytes", config.cache_bytes}});
  } else if (clear) {
    Print(Format("Removed {} entries ({}) from {}\n", usage.entries, FormatSize(usage.bytes),
                 config.cache_folder));
  } else {
    Print(Format("{}: {} entries, {} of {}; {} were found damaged\n", config.cache_folder,
                 usage.entries, FormatSize(usage.bytes), FormatSize(config.cache_bytes),
                 usage.damaged));
  }
  return kDone;
}

int Stop() {
  Print(StopPrivateDaemon() ? "The private daemon has stopped.\n"
                            : "No private daemon is running.\n");
  return kDone;
}

int Purge(const PurgeFlags& flags) {
  const PurgeReply reply = Ask(PurgeRequest{flags.name_space, std::string(NameOf(flags.source)),
                                            CanonicalPin(flags.toolkit), flags.token});
  Print(Format("Purged {} variants; {} freed.\n", reply.variants, FormatSize(reply.bytes)));
  return kDone;
}

}  // namespace archd::impl
