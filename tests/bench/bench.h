// archd-bench: each figure beside its peer, measured in turns within one run.
#pragma once

#include "common/model/action.h"
#include "tests/support/world.h"

namespace archd::impl::test {

using Samples = std::vector<double>;
double Median(Samples samples);
double Percentile(Samples samples, double fraction);
double MillisOf(const std::function<void()>& work);
// The median of each, taken in turns.
std::vector<double> Race(uint64_t rounds, const std::vector<std::function<double()>>& runners);
// Throws if the program fails.
Output MustRun(const Strings& arguments, const Strings& environment = {});

// A Markdown table, row by row as the figures come.
void Heading(std::string_view title, const Strings& columns);
void Row(const Strings& cells);
std::string Number(double value);
inline std::string Times(double ratio) { return Number(ratio) + "x"; }

// With copies of one real result, since compiling so many would take hours.
void FillStore(const std::string& folder, Result result, uint64_t count);

void BenchCompiles();
void BenchParallel();
void BenchStartUp();
void BenchServing();
void BenchDoctor();
void BenchLauncher();
void BenchRunner();
void BenchScale();
void BenchReplicas();
// The peer of BenchServing: returns the file's bytes to every call.
void ServeBare(const std::string& socket, const std::string& reply_path);

}  // namespace archd::impl::test
