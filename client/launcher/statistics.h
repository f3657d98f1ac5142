// What the launcher has done with a local cache: counters, and the reasons for recent misses.
#pragma once

#include <map>

#include "common/base/codec.h"

namespace archd::impl::launcher {

// Names with this prefix count uncached calls; the reason follows.
inline constexpr std::string_view kUncachedPrefix = "uncached: ";
using Counts = std::map<std::string, uint64_t>;

// `folder` is the local cache's. Nothing here fails; it is then not recorded.
void AddCounts(const std::string& folder, const Counts& counts);
Counts ReadCounts(const std::string& folder);
void ClearCounts(const std::string& folder);

// Also logs the cause. Returns the reason.
std::string_view CountUncached(const std::exception& cause, Counts& counts);

struct MissReport {
  uint64_t time = 0;
  std::string source;  // Absolute; empty for a call that was not understood.
  std::string verdict;
  Strings reasons;

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.time}, Field{2, m.source}, Field{3, m.verdict}, Field{4, m.reasons});
  }
};
void RecordMiss(const std::string& folder, const MissReport& report);
// The latest report on each of `limit` sources, newest first; only on `source`, if that is given.
std::string ShowReports(const std::string& folder, const std::string& source, size_t limit);

}  // namespace archd::impl::launcher
