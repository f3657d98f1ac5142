#include "common/wrapper/nvcc_setup.h"

#include "common/base/process.h"

namespace archd::impl {

NvccSetup NvccSetup::Of(const std::string& nvcc, const Strings& environment) {
  const std::string listing =
      OutputOf({{nvcc, "--dryrun", "--preprocess", "--x=cu", "/dev/null"}, environment});
  NvccSetup setup;
  std::string_view path;
  for (std::string_view line : Split(listing, "\n")) {
    if (!Consume(line, "#$ ")) continue;
    if (Consume(line, "_HERE_=")) {
      setup.toolkit = RealPath(JoinPath(line, ".."));
    } else if (Consume(line, "PATH=")) {
      path = line;
    } else if (line.contains(" -E ")) {
      // The command starts with gcc, or with "/some folder"/g++.
      const size_t quoted = line.starts_with('"') ? line.find('"', 1) : 0;
      const std::string name = ReplaceAll(line.substr(0, line.find(' ', quoted)), "\"", "");
      setup.chose_host_compiler = name != "gcc";
      setup.host_compiler = name.contains('/') ? name : FindOnPath(name, path);
    }
  }
  if (setup.toolkit.empty() || setup.host_compiler.empty())
    Fail(Code::kUnsupported, "{} --dryrun names no toolkit or no host compiler", nvcc);
  return setup;
}

}  // namespace archd::impl
