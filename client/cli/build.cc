// archctl build.
#include <nlohmann/json.hpp>
#include <set>

#include "client/cli/commands.h"
#include "client/cli/terminal.h"
#include "client/core/batch.h"
#include "client/driver/driver.h"
#include "common/image/fatbin.h"
#include "common/image/names.h"
#include "common/model/launch_limits.h"

namespace archd::impl {
namespace {

std::vector<TargetSpec> Wants(const SourceFlags& flags, TargetSpec spec) {
  std::vector<Target> targets = flags.Targets();
  if (targets.empty()) {
    for (const Device& device : Device::All()) {
      const Target target = Target::Device(device.sm);
      if (std::count(targets.begin(), targets.end(), target) == 0) targets.push_back(target);
      if (!spec.driver) spec.driver = device.driver;
    }
  }
  std::vector<TargetSpec> wants(targets.size(), spec);
  for (size_t i = 0; i < targets.size(); ++i) wants[i].target = targets[i];
  return wants;
}

// Where each source's fatbin goes; empty names if nowhere.
Strings Outputs(const Strings& sources, const std::string& output) {
  if (output.empty()) return Strings(sources.size());
  Strings paths;
  std::set<std::string> taken;
  const bool to_folder = sources.size() > 1 || output.ends_with('/') || IsFolder(output);
  for (const std::string& source : sources) {
    const std::string_view name = NameOf(source);
    std::string path =
        to_folder ? JoinPath(output, Format("{}.fatbin", name.substr(0, name.rfind('.')))) : output;
    if (!taken.insert(path).second)
      Fail(Code::kInvalid, "two sources would both be written to {}", path);
    if (const std::string real = RealPath(path); !real.empty() && real == RealPath(source)) {
      Fail(Code::kInvalid, "the output {} is the source itself", path);
    }
    paths.push_back(std::move(path));
  }
  return paths;
}

void WriteOutput(const std::string& path, const std::vector<std::shared_ptr<const Image>>& images) {
  std::set<Target> written;
  std::vector<std::string_view> fatbins;
  for (const auto& image : images) {
    if (written.insert(image->result.target).second) fatbins.push_back(image->result.image);
  }
  WriteUserFile(path, MergeFatbins(fatbins));
}

std::optional<LaunchShape> ShapeOf(const BuildFlags& flags) {
  if (flags.block.empty() && flags.grid.empty() && flags.shared.empty() && flags.cluster.empty())
    return std::nullopt;
  LaunchShape shape;
  if (!flags.block.empty()) shape.block = ParseExtent(flags.block);
  if (!flags.cluster.empty()) shape.grid = shape.cluster = ParseExtent(flags.cluster);
  if (!flags.grid.empty()) shape.grid = ParseExtent(flags.grid);
  if (!flags.shared.empty())
    shape.shared_bytes = std::min<uint64_t>(ParseSize(flags.shared), UINT32_MAX);
  return shape;
}

// Prints each source's variants as they come, and keeps the worst exit status.
class BuildReport {
 public:
  explicit BuildReport(const BuildFlags& flags) : flags_(flags), shape_(ShapeOf(flags)) {}

  void Begin(const std::string& source) {
    json_.push_back({{"source", source}, {"output", nullptr}, {"variants", Json::array()}});
    source_ = source;
    said_.clear();
  }

  void Add(const Image& image) {
    const Result& result = image.result;
    Say(result.log);
    if (image.is_fallback()) {
      Say(Format("note: no toolkit of the daemon's knows capability {}; {} is the fallback",
                 image.asked.ToString(), result.target.ToString()));
    }
    Json kernels = Json::array();
    Strings names;
    std::string details;
    for (const KernelFacts& kernel : result.kernels) {
      names.push_back(kernel.expressions.empty() ? ShortName(kernel.signature)
                                                 : kernel.expressions[0]);
      kernels.push_back(Describe(names.back(), kernel, image));
      details += Format(
          "    {}: {} registers, {} bytes shared, {} local, {} spilled; at most {} threads a "
          "block\n",
          names.back(), kernel.registers, kernel.shared_bytes, kernel.local_bytes,
          kernel.spill_bytes, LargestBlock(kernel, image.sm()));
    }
    json_.back()["variants"].push_back({{"arch", result.target.ToString()},
                                        {"origin", OriginName(image.origin)},
                                        {"compiler", CompilerName(result.compiler)},
                                        {"toolkit", result.toolkit.ToString()},
                                        {"kernels", std::move(kernels)},
                                        {"fallback", image.is_fallback()},
                                        {"oldest_driver", result.oldest_driver.ToString()},
                                        {"bytes", result.image.size()},
                                        {"log", result.log}});
    if (!result.why_not_nvrtc.empty()) {
      json_.back()["variants"].back()["why_not_nvrtc"] = result.why_not_nvrtc;
      details += Format("  Built by nvcc: {}\n", result.why_not_nvrtc);
    }
    if (flags_.json) return;
    Print(Format("{}  {}  {}  {} {}  {}\n{}", source_, result.target.ToString(),
                 OriginName(image.origin), CompilerName(result.compiler), result.toolkit.ToString(),
                 names.empty() ? "no kernels" : JoinSome(names, 5),
                 flags_.resources ? details : ""));
  }

  void Add(const Error& error) {
    Say(Format("archctl: {}", error.what()));
    json_.back()["error"] = error.what();
    status_ = std::max(status_, ExitStatusOf(error.code()));
  }

  void Wrote(const std::string& path) { json_.back()["output"] = path; }

  int Finish() const {
    if (flags_.json) PrintJson(json_);
    return status_;
  }

 private:
  // Several architectures usually share their warnings and errors.
  void Say(const std::string& text) {
    if (!text.empty() && said_.insert(text).second) Note(text);
  }

  Json Describe(const std::string& name, const KernelFacts& kernel, const Image& image) {
    Json json = {{"name", name},
                 {"symbol", kernel.symbol},
                 {"signature", kernel.signature},
                 {"parameter_sizes", kernel.parameter_sizes},
                 {"registers", kernel.registers},
                 {"shared_bytes", kernel.shared_bytes},
                 {"local_bytes", kernel.local_bytes},
                 {"spill_bytes", kernel.spill_bytes},
                 {"largest_block", LargestBlock(kernel, image.sm())}};
    if (!shape_) return json;
    LaunchShape shape = *shape_;
    if (flags_.grid.empty() && flags_.cluster.empty() && kernel.cluster.count() != 0)
      shape.grid = kernel.cluster;
    const Strings broken = BrokenLimits(kernel, image.sm(), shape);
    json["broken_limits"] = broken;
    if (!KnowsLimits(image.sm())) {
      Say(
          Format("note: the limits of capability {} on shared memory and clusters are unknown, and "
                 "were not checked",
                 Target::Device(image.sm()).ToString()));
    }
    for (const std::string& limit : broken) {
      Say(Format("archctl: {} cannot be launched so on {}: {}", name,
                 image.result.target.ToString(), limit));
      status_ = std::max(status_, kAnswerIsNo);
    }
    return json;
  }

  const BuildFlags& flags_;
  const std::optional<LaunchShape> shape_;
  Json json_ = Json::array();
  std::string source_;
  std::set<std::string> said_;
  ExitStatus status_ = kDone;
};

}  // namespace

int Build(const BuildFlags& flags) {
  Request pattern = flags.source.ToRequest();
  const std::vector<TargetSpec> wants = Wants(flags.source, pattern.spec);
  Strings sources = flags.files;
  if (flags.link) {
    pattern.link.assign(sources.begin() + 1, sources.end());
    sources.resize(1);
  }
  const Strings outputs = Outputs(sources, flags.output);
  std::vector<Request> requests;
  for (const std::string& source : sources) {
    for (const TargetSpec& spec : wants) {
      requests.push_back(pattern);
      requests.back().file = source;
      requests.back().spec = spec;
    }
  }
  BuildReport report(flags);
  const Batch batch(std::make_shared<const Config>(Config::Load()), std::move(requests), {});
  ProgressLine progress;
  for (size_t source = 0; source < sources.size(); ++source) {
    report.Begin(sources[source]);
    std::vector<std::shared_ptr<const Image>> images;
    for (size_t index = source * wants.size(); index < (source + 1) * wants.size(); ++index) {
      while (!batch.Ready(index, Millis(100)))
        progress.Show("compiling", batch.CountReady(), batch.size());
      progress.Clear();
      try {
        report.Add(*images.emplace_back(batch.Get(index)));
      } catch (const Error& error) {
        report.Add(error);
      }
    }
    if (outputs[source].empty() || images.size() != wants.size()) continue;
    WriteOutput(outputs[source], images);
    report.Wrote(outputs[source]);
  }
  return report.Finish();
}

}  // namespace archd::impl
