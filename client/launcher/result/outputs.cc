#include "client/launcher/result/outputs.h"

#include <unistd.h>

#include "client/launcher/call/uncached.h"
#include "client/launcher/result/depfile.h"

namespace archd::impl::launcher {

void RequirePlainOutputs(const NvccCall& call) {
  const Arguments& arguments = call.arguments;
  for (const std::string& path :
       {arguments.OutputPath(), arguments.lists_headers ? arguments.DepfilePath() : ""}) {
    if (struct stat status{};
        !path.empty() && lstat(path.c_str(), &status) == 0 &&
        (!S_ISREG(status.st_mode) || FileStamp::From(status) == FileStamp::Of(call.source())))
      throw Uncached(Reason::kSpecialOutput, path);
  }
}

void WriteOutput(const std::string& path, std::string_view bytes) {
  unlink(path.c_str());  // ext4 would flush a file that is renamed over another.
  ReplaceFile(path, bytes, Durability::kOutput);
}

std::string WriteDepfile(const NvccCall& call, std::string_view dependencies) {
  if (!call.arguments.lists_headers) return {};
  std::string text = FormatDepfile(call, dependencies);
  const std::string path = call.arguments.DepfilePath();
  if (path.empty()) return text;
  WriteOutput(path, text);
  return {};
}

}  // namespace archd::impl::launcher
