#include "common/base/resources.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>

#include "common/base/files.h"

namespace archd::impl {
namespace {

// The number after the word `name` in a file, or its first word if there is no name.
std::optional<uint64_t> ReadNumber(const std::string& path, std::string_view name = {}) {
  const std::string text = TryReadFile(path).value_or("");
  const auto words = Split(text, " \n");
  auto word = name.empty() ? words.begin() : std::find(words.begin(), words.end(), name);
  if (!name.empty() && word != words.end()) ++word;
  return word == words.end() ? std::nullopt : ParseNumber(*word);
}

// This process's cgroup and all above it, in both hierarchies.
Strings CgroupFolders(const std::string& root, std::string_view controller) {
  Strings folders;
  const std::string lines = TryReadFile(root + "/proc/self/cgroup").value_or("");
  for (std::string_view line : Split(lines, "\n")) {
    line.remove_prefix(line.find(':') + 1);
    const std::string_view controllers = line.substr(0, line.find(':'));
    if (!controllers.empty() && !Format(",{},", controllers).contains(Format(",{},", controller)))
      continue;
    const std::string mount = JoinPath(root + "/sys/fs/cgroup", controllers);
    for (std::string_view path = line.substr(line.find(':') + 1);; path = FolderOf(path)) {
      folders.push_back(mount + std::string(path));
      if (path.size() <= 1) break;
    }
  }
  return folders;
}

}  // namespace

uint64_t AvailableMemory(const std::string& root) {
  uint64_t available =
      ReadNumber(root + "/proc/meminfo", "MemAvailable:").value_or(UINT64_MAX >> 10) << 10;
  for (const std::string& folder : CgroupFolders(root, "memory")) {
    const bool second = FileStamp::Of(folder + "/memory.max").has_value();
    const auto limit = ReadNumber(folder + (second ? "/memory.max" : "/memory.limit_in_bytes"));
    if (!limit) continue;
    const uint64_t used =
        ReadNumber(folder + (second ? "/memory.current" : "/memory.usage_in_bytes")).value_or(0);
    uint64_t room = *limit;
    for (const char* cache : {"active_file", "inactive_file"}) {  // The kernel gives these back.
      room += ReadNumber(folder + "/memory.stat", (second ? "" : "total_") + std::string(cache))
                  .value_or(0);
    }
    available = std::min(available, room - std::min(room, used));
  }
  return available;
}

unsigned AvailableCores(const std::string& root) {
  cpu_set_t set;
  uint64_t cores = sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : CPU_SETSIZE;
  for (const std::string& folder : CgroupFolders(root, "cpu")) {
    auto quota = ReadNumber(folder + "/cpu.max");  // "QUOTA PERIOD".
    auto period = quota ? ReadNumber(folder + "/cpu.max", std::to_string(*quota)) : std::nullopt;
    if (!quota) {
      quota = ReadNumber(folder + "/cpu.cfs_quota_us");
      period = ReadNumber(folder + "/cpu.cfs_period_us");
    }
    if (quota && period.value_or(0) != 0) cores = std::min(cores, (*quota + *period - 1) / *period);
  }
  return static_cast<unsigned>(std::max<uint64_t>(cores, 1));
}

std::optional<uint64_t> ResidentBytes(std::string_view process) {
  const std::string text = TryReadFile(Format("/proc/{}/statm", process)).value_or("");
  const auto fields = Split(text, " ");
  if (fields.size() < 2) return std::nullopt;
  return ParseNumber(fields[1]).value_or(0) * getpagesize();
}

}  // namespace archd::impl
