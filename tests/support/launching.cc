#include "tests/support/launching.h"

#include <filesystem>
#include <set>

#include "server/toolkit/unwrap.h"

namespace archd::impl::test {

std::string Launched::how() const {
  Strings ways;
  for (const auto& [counter, way] :
       {std::pair("local_hits", "local hit"), {"shared_hits", "shared hit"}, {"misses", "miss"}})
    ways.insert(ways.end(), counts.value(counter, 0), way);
  for (const auto& [reason, count] : counts["uncached"].items())
    ways.insert(ways.end(), count.get<size_t>(), reason);
  return Join(ways, ", ");
}

Output RunIn(const std::string& folder, Strings command, const Strings& environment) {
  if (!folder.empty()) command.insert(command.begin(), {"env", "-C", folder});
  return Execute(std::move(command), environment);
}

Launched CountLaunches(const std::string& folder, const Strings& command,
                       const Strings& environment) {
  Ctl({"stats", "--zero"}, environment);
  Launched launched{RunIn(folder, command, environment)};
  Strings offline = environment;
  offline.emplace_back("ARCHD_OFFLINE=1");
  const Output stats = Ctl({"stats", "--json"}, offline);
  launched.counts =
      stats.out.empty() ? Json{{"uncached", Json::object()}} : stats.json()["launcher"];
  return launched;
}

Strings NvccCommand(std::string_view arguments, bool launched) {
  Strings command = {CudaPath("bin/nvcc")};
  if (launched) command.insert(command.begin(), Program("bin/archd-nvcc"));
  for (const std::string_view word : Split(arguments, " ")) command.emplace_back(word);
  return command;
}

Launched LaunchWith(const std::string& nvcc, std::string_view arguments,
                    const Strings& environment) {
  Strings command = NvccCommand(arguments);
  command[1] = nvcc;
  return CountLaunches("", command, environment);
}

std::string RealNvcc() {
  static const std::string path = RealCompiler::OfNvcc(CudaPath("bin/nvcc")).program;
  return path;
}

std::string LinkedToolkit(const std::string& folder) {
  std::filesystem::create_directories(folder + "/bin");
  for (const char* part : {"", "bin"}) {
    for (const std::string& name : ListFolder(CudaPath(part))) {
      const std::string path = JoinPath(part, name);
      if (path != "bin")
        std::filesystem::create_symlink(path == "bin/nvcc" ? RealNvcc() : CudaPath(path),
                                        JoinPath(folder, path));
    }
  }
  return folder;
}

std::string ValuesIn(const std::string& path) {
  const std::string bytes = TryReadFile(path).value_or("");
  std::set<std::string> values;
  constexpr std::string_view kMark = "_Z5valueILl";
  for (size_t at = 0; (at = bytes.find(kMark, at)) != std::string::npos;) {
    std::string_view rest = std::string_view(bytes).substr(at += kMark.size());
    values.emplace(ConsumeWhile(rest, IsDigit));
  }
  return Join(Strings(values.begin(), values.end()), " ");
}

}  // namespace archd::impl::test
