#include "client/doctor/examination.h"

#include <algorithm>

#include "client/doctor/links.h"
#include "common/image/cubin.h"
#include "common/image/traps.h"

namespace archd::impl {
namespace {

constexpr size_t kSampleKernels = 8;
constexpr size_t kSampleFatbins = 4;

// The verdicts on the fatbins of one file. With `thorough`, it unpacks them to look for traps and
// for units; NVIDIA's libraries, which are gigabytes, need neither.
class FileJudge {
 public:
  FileJudge(const DeviceCode& code, bool thorough) : links_(code), thorough_(thorough) {}

  Verdict operator()(const Fatbin& fatbin, const Host& host) {
    const auto toolkit_of = [this](const FatbinEntry& entry) { return ToolkitOf(entry); };
    Verdict verdict = Judge(fatbin, host, toolkit_of);
    if (verdict.cause == Cause::kNoImage && thorough_ && links_.IsLink(fatbin))
      verdict = JudgeLinked(fatbin, links_.UnitsOf(fatbin), host);
    if (verdict.runs != Runs::kNo && verdict.runs != Runs::kUnknown &&
        MayTrap(fatbin, *verdict.entry, host) && HasCutlassTrap(Unpack(*verdict.entry))) {
      return {Runs::kNo, Cause::kTrap, verdict.entry};
    }
    return verdict;
  }

 private:
  // A build with an "a" variant for newer GPUs does not launch those kernels on older ones.
  bool MayTrap(const Fatbin& fatbin, const FatbinEntry& chosen, const Host& host) const {
    const auto specific = [](const FatbinEntry& entry) {
      return entry.target.suffix != Target::Suffix::kNone;
    };
    return thorough_ && !specific(chosen) &&
           (host.sm >= 90 || std::none_of(fatbin.begin(), fatbin.end(), specific));
  }

  // Only a cubin itself names its toolkit. A fatbin is made by one, and so in practice are all
  // entries of a file that agree in their header.
  CudaVersion ToolkitOf(const FatbinEntry& entry) {
    const auto [known, is_new] =
        toolkits_.try_emplace({entry.target, entry.cubin_format, entry.codec});
    if (!is_new) return known->second;
    const std::string cubin = Unpack(entry);
    return known->second = cubin.empty() ? CudaVersion() : CubinToolkit(ElfFile(cubin));
  }

  Links links_;
  const bool thorough_;
  std::map<std::tuple<Target, uint32_t, FatbinEntry::Codec>, CudaVersion> toolkits_;
};

Finding& FindingFor(std::vector<Finding>& findings, const Verdict& verdict) {
  const auto key = [](const auto& item) {
    return std::tie(item.runs, item.cause, item.needed_driver);
  };
  const auto place = std::find_if(findings.begin(), findings.end(), [&](const Finding& finding) {
    return key(finding) <= key(verdict);
  });
  if (place != findings.end() && key(*place) == key(verdict)) return *place;
  return *findings.insert(place, {verdict.runs, verdict.cause, verdict.needed_driver});
}

void NameKernels(const Fatbin& fatbin, bool all, Finding& finding) {
  // Naming every kernel would mean unpacking gigabytes.
  if (!all && (finding.fatbins > kSampleFatbins * 4 ||
               (finding.fatbins > kSampleFatbins && finding.kernels.size() >= kSampleKernels))) {
    finding.more_kernels = true;
    return;
  }
  Strings kernels = KernelsOf(fatbin);
  const auto is_specific = [](const std::string& symbol) {
    const std::string lower = Lower(symbol);
    return lower.contains("sm90") || lower.contains("sm100") || lower.contains("sm120");
  };
  if (finding.cause == Cause::kTrap && std::any_of(kernels.begin(), kernels.end(), is_specific)) {
    std::erase_if(kernels, std::not_fn(is_specific));
  }
  // CUB puts this one into every file that includes it.
  std::stable_partition(kernels.begin(), kernels.end(),
                        [](const std::string& symbol) { return !symbol.contains("EmptyKernel"); });
  Append(finding.kernels, kernels);
}

}  // namespace

bool FileReport::Excuses(const Finding& finding, size_t host) const {
  return system == System::kNvidia && finding.cause == Cause::kNoImage &&
         findings[host].back().runs != Runs::kNo;
}

Runs FileReport::Overall(size_t host) const {
  const std::vector<Finding>& list = findings[host];
  return std::find_if(list.begin(), list.end(),
                      [&](const Finding& finding) { return !Excuses(finding, host); })
      ->runs;
}

Runs Examination::Overall(size_t host) const {
  Runs worst = Runs::kNatively;
  for (const FileReport& file : files_) worst = std::max(worst, file.Overall(host));
  return worst;
}

void Examination::Add(const std::string& name, const std::string& file, const DeviceCode& code) {
  std::vector<const Fatbin*> fatbins;
  for (const Fatbin& fatbin : code.fatbins) {
    if (!HoldsNoKernel(fatbin)) fatbins.push_back(&fatbin);
  }
  if (fatbins.empty()) return;
  if (files_.empty() || files_.back().name != file) {
    files_.push_back({.name = file,
                      .system = Recognize(file, {}),
                      .findings = {hosts_.size(), std::vector<Finding>()}});
  }
  try {
    Judge(name, code, fatbins, files_.back());
  } catch (const Error&) {
    files_.pop_back();  // Half a report would pass for a verdict.
    throw;
  }
}

void Examination::Judge(const std::string& name, const DeviceCode& code,
                        const std::vector<const Fatbin*>& fatbins, FileReport& report) const {
  const std::string& file = report.name;
  for (const Fatbin& fatbin : code.fatbins) {
    for (const FatbinEntry& entry : fatbin) ++report.entries[EntryLabel::Of(entry)];
  }
  report.fatbins += fatbins.size();
  FileJudge judge(code, report.system != System::kNvidia);
  std::vector<std::string_view> marks = code.strings;
  for (size_t host = 0; host < hosts_.size(); ++host) {
    for (const Fatbin* fatbin : fatbins) {
      const Verdict verdict = judge(*fatbin, hosts_[host]);
      Finding& finding = FindingFor(report.findings[host], verdict);
      ++finding.fatbins;
      for (const FatbinEntry& entry : *fatbin) finding.holds.insert(EntryLabel::Of(entry));
      if (verdict.runs == Runs::kNatively) continue;
      NameKernels(*fatbin, all_kernels_, finding);
      if (name != file && (finding.members.empty() || finding.members.back() != name))
        finding.members.push_back(name);
    }
  }
  if (report.system != System::kNvidia) {
    const std::string symbols = code.strings.empty() ? Join(KernelsOf(*fatbins[0]), " ") : "";
    marks.push_back(symbols);
    report.system = std::min(report.system, Recognize(file, marks));
  }
}

}  // namespace archd::impl
