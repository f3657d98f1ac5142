#include <iostream>

#include "common/base/resources.h"
#include "tests/bench/bench.h"

namespace archd::impl::test {

double Percentile(Samples samples, double fraction) {
  std::sort(samples.begin(), samples.end());
  return samples.at(static_cast<size_t>(fraction * static_cast<double>(samples.size())));
}

double Median(Samples samples) { return Percentile(std::move(samples), 0.5); }

double MillisOf(const std::function<void()>& work) {
  const auto start = Clock::now();
  work();
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

std::vector<double> Race(uint64_t rounds, const std::vector<std::function<double()>>& runners) {
  std::vector<Samples> samples(runners.size());
  for (uint64_t i = 0; i < rounds * runners.size(); ++i)
    samples[i % runners.size()].push_back(runners[i % runners.size()]());
  std::vector<double> medians(samples.size());
  std::transform(samples.begin(), samples.end(), medians.begin(), Median);
  return medians;
}

Output MustRun(const Strings& arguments, const Strings& environment) {
  Output output = Execute(arguments, environment);
  if (output.status != 0) Fail(Code::kInternal, "{} failed: {}", arguments[0], output.err);
  return output;
}

void Row(const Strings& cells) { std::cout << "| " << Join(cells, " | ") << " |\n" << std::flush; }

void Heading(std::string_view title, const Strings& columns) {
  std::cout << "\n### " << title << "\n\n";
  Row(columns);
  Row(Strings(columns.size(), "---"));
}

std::string Number(double value) {
  return Format("{:.{}f}", value, value >= 100 ? 0 : value >= 10 ? 1 : 2);
}

}  // namespace archd::impl::test

int main(int argc, char** argv) {
  using namespace archd::impl;
  using namespace archd::impl::test;
  const std::map<std::string, void (*)()> sections = {
      {"compiles", BenchCompiles}, {"parallel", BenchParallel}, {"start-up", BenchStartUp},
      {"serving", BenchServing},   {"scale", BenchScale},       {"doctor", BenchDoctor},
      {"launcher", BenchLauncher}, {"runner", BenchRunner},     {"replicas", BenchReplicas}};
  try {
    const Strings words(argv + 1, argv + argc);
    if (words.size() == 3 && words[0] == "bare") ServeBare(words[1], words[2]);
    std::cout << AvailableCores() << " cores\n";
    for (const std::string& word : words) {
      if (!sections.contains(word)) Fail(Code::kInvalid, "there is no section '{}'", word);
      sections.at(word)();
    }
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
}
