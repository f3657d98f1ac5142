#include "client/core/counters.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/base/files.h"

namespace archd::impl {
namespace {

// Processes append lines of "NUMBER NAME". The one that takes the file past this size sums it up.
constexpr off_t kMaxBytes = 64 << 10;

std::string PathOf(const std::string& folder, FrontEnd front_end) {
  return folder.empty() ? ""
                        : folder + "/counts-" + kFrontEndNames.at(std::to_underlying(front_end));
}

Counts Sum(const std::string& path) {
  const std::string text = TryReadFile(path).value_or("");
  Counts counts;
  for (std::string_view line : Split(text, "\n")) {
    const auto value = ParseNumber(ConsumeWhile(line, IsDigit));
    if (value && Consume(line, " ")) counts[std::string(line)] += *value;
  }
  return counts;
}

// Returns the file's new size.
off_t AppendCounts(const std::string& path, const Counts& counts) {
  std::string text;
  for (const auto& [name, value] : counts) text += Format("{} {}\n", value, name);
  const Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
  return file && WriteAll(file.get(), text) ? lseek(file.get(), 0, SEEK_CUR) : 0;
}

}  // namespace

void AddCounts(const std::string& folder, FrontEnd front_end, const Counts& counts) {
  const std::string path = PathOf(folder, front_end);
  if (counts.empty() || AppendCounts(path, counts) <= kMaxBytes) return;
  // A line that is being written at this very moment may go uncounted.
  const std::string full = Format("{}/.full-counts-{}", folder, gettid());
  if (rename(path.c_str(), full.c_str()) == 0) AppendCounts(path, Sum(full));
  unlink(full.c_str());
}

Counts ReadCounts(const std::string& folder, FrontEnd front_end) {
  return Sum(PathOf(folder, front_end));
}

void ClearCounts(const std::string& folder, FrontEnd front_end) {
  unlink(PathOf(folder, front_end).c_str());
}

}  // namespace archd::impl
