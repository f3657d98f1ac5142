#include "client/doctor/report.h"

#include <algorithm>
#include <array>

namespace archd::impl {
namespace {

// These keep a report on a large library, or a folder of them, to one screen.
constexpr size_t kShownFiles = 5;
constexpr size_t kShownKernels = 3;
constexpr size_t kShownNameSize = 88;

std::string DescribeFinding(const Finding& finding, const FileReport& file, const Host& host,
                            bool all) {
  constexpr std::array<const char*, 5> kSingular = {"runs natively", "runs after a JIT compile",
                                                    "cannot be judged", "may not run", "fails"};
  constexpr std::array<const char*, 5> kPlural = {"run natively", "run after a JIT compile",
                                                  "cannot be judged", "may not run", "fail"};
  std::string text = Format(
      "    {} {}: {}.\n",
      file.fatbins == 1 ? "Its fatbin" : Format("{} of {} fatbins", finding.fatbins, file.fatbins),
      (finding.fatbins == 1 ? kSingular : kPlural).at(static_cast<size_t>(finding.runs)),
      Reason(finding, host));
  const Strings names = KernelNames(finding);
  const size_t shown = all ? names.size() : std::min(names.size(), kShownKernels);
  for (const std::string& name : std::span(names).first(shown)) {
    text += Format("      {}\n", all || name.size() <= kShownNameSize
                                     ? name
                                     : name.substr(0, kShownNameSize) + "...");
  }
  if (finding.more_kernels || shown < names.size()) {
    text += Format("      and {}more kernels, which --all lists\n",
                   finding.more_kernels ? "" : Format("{} ", names.size() - shown));
  }
  if (!finding.members.empty())
    text += Format("      in {}\n", JoinSome(finding.members, all ? SIZE_MAX : kShownKernels));
  return text;
}

}  // namespace

std::string DescribeHostReport(const Examination& examination, size_t host, bool all) {
  constexpr std::array<const char*, 5> kHeadlines = {"runs natively", "runs after a JIT compile",
                                                     "is unknown", "is not guaranteed to run",
                                                     "FAILS"};
  std::vector<const FileReport*> files;
  for (const FileReport& file : examination.files()) files.push_back(&file);
  std::stable_sort(files.begin(), files.end(), [&](const FileReport* a, const FileReport* b) {
    return a->Overall(host) > b->Overall(host);
  });
  std::string text = Format("{}: {}\n", DescribeHost(examination.hosts()[host]),
                            kHeadlines.at(static_cast<size_t>(examination.Overall(host))));
  std::map<Runs, size_t> unshown;
  for (size_t i = 0; i < files.size(); ++i) {
    const FileReport& file = *files[i];
    if (!all && i >= kShownFiles) {
      ++unshown[file.Overall(host)];
      continue;
    }
    text += Format("  {}{}\n", file.name,
                   file.system == System::kCMake ? "" : Format(" ({})", SystemName(file.system)));
    for (const Finding& finding : file.findings[host]) {
      if (file.Excuses(finding, host)) {
        text += Format("    {} of {} fatbins are for other GPUs; the library chooses among them.\n",
                       finding.fatbins, file.fatbins);
      } else {
        text += DescribeFinding(finding, file, examination.hosts()[host], all);
      }
    }
    if (const std::string remedy = Remedy(file, examination, host); !remedy.empty()) {
      text += Format("    {}: {}.\n",
                     file.Overall(host) == Runs::kAfterJit ? "To avoid that" : "Fix", remedy);
    }
  }
  for (auto entry = unshown.rbegin(); entry != unshown.rend(); ++entry) {
    text += Format("  {} more, of which each {}; --all lists them.\n", entry->second,
                   Lower(kHeadlines.at(static_cast<size_t>(entry->first))));
  }
  return text;
}

}  // namespace archd::impl
