#include "client/launcher/statistics.h"

#include <unistd.h>

#include <set>

#include "client/core/page_log.h"
#include "client/launcher/call/uncached.h"
#include "common/base/attempt.h"
#include "common/base/clock.h"
#include "common/base/codec.h"
#include "common/base/files.h"
#include "common/base/log.h"

namespace archd::impl::launcher {
namespace {

Counts Parse(std::string_view text) {
  Counts counts;
  for (std::string_view line : Split(text, "\n")) {
    const auto value = ParseNumber(ConsumeWhile(line, IsDigit));
    if (value && Consume(line, " ")) counts[std::string(line)] = *value;
  }
  return counts;
}

}  // namespace

void AddCounts(const std::string& folder, const Counts& counts) {
  if (folder.empty()) return;
  BestEffort("add to the counters", [&] {
    const Fd file = LockFile(folder + "/counts", true);
    Counts sums = Parse(ReadAll(file, 1024).value_or(""));
    for (const auto& [name, value] : counts) sums[name] += value;
    std::string text;  // It only grows.
    for (const auto& [name, value] : sums) text += Format("{} {}\n", value, name);
    std::ignore = pwrite(file.get(), text.data(), text.size(), 0);
  });
}

Counts ReadCounts(const std::string& folder) {
  return Parse(TryReadFile(folder + "/counts").value_or(""));
}

void ClearCounts(const std::string& folder) {
  if (!folder.empty()) unlink((folder + "/counts").c_str());
}

std::string_view CountUncached(const std::exception& cause, Counts& counts) {
  const auto* known = dynamic_cast<const Uncached*>(&cause);
  const char* reason = known != nullptr ? known->reason() : "file or system error";
  ++counts[Format("{}{}", kUncachedPrefix, reason)];
  Log(Level::kInfo, "not cached", {{"reason", reason}, {"detail", cause.what()}});
  return reason;
}

void RecordMiss(const std::string& folder, const MissReport& report) {
  if (!folder.empty()) AppendPage(folder + "/journal-launcher", Encode(report));
}

std::string ShowReports(const std::string& folder, const std::string& source, size_t limit) {
  const Strings pages = ReadPages(folder + "/journal-launcher");
  std::set<std::string> seen;
  std::string text;
  for (auto page = pages.rbegin(); page != pages.rend() && seen.size() < limit; ++page) {
    const auto report = Decode<MissReport>(*page);
    if ((!source.empty() && report.source != source) ||
        !seen.insert(report.source.empty() ? Join(report.reasons, "") : report.source).second)
      continue;
    text += Format("archd-nvcc: {} {} at {}:\n", report.source.empty() ? "a call" : report.source,
                   report.verdict, FormatTime(report.time));
    for (const std::string& reason : report.reasons) text += Format("  - {}\n", reason);
  }
  return text;
}

}  // namespace archd::impl::launcher
