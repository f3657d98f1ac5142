// archctl stats.
#include <nlohmann/json.hpp>

#include "client/cli/ask.h"
#include "client/cli/commands.h"
#include "client/cli/terminal.h"
#include "client/core/counters.h"

namespace archd::impl {
namespace {

Json CountsJson(Counts counts) {
  Json json = {{"hits", counts["local_hits"] + counts["shared_hits"]}};
  for (const char* name : {"local_hits", "shared_hits", "misses", "stage_hits", "stage_misses",
                           "saved_ms", "daemon_failures"})
    json[name] = counts[name];
  json["uncached"] = Json::object();
  for (const auto& [name, value] : counts) {
    if (std::string_view reason = name; Consume(reason, kUncachedPrefix))
      json["uncached"][std::string(reason)] = value;
  }
  return json;
}

std::vector<Strings> CountsRows(const char* title, const Json& json) {
  const auto count = [&](const char* name) { return json.value(name, uint64_t{0}); };
  std::vector<Strings> rows = {
      {title, Format("{} hits ({} local, {} shared), {} misses", count("hits"), count("local_hits"),
                     count("shared_hits"), count("misses"))}};
  if (count("saved_ms") != 0)
    rows[0][1] += Format("; {:.1f} s saved", static_cast<double>(count("saved_ms")) / 1000);
  if (count("stage_hits") + count("stage_misses") != 0)
    rows.push_back({"  device stages",
                    Format("{} reused, {} run", count("stage_hits"), count("stage_misses"))});
  for (const auto& [reason, value] : json["uncached"].items())
    rows.push_back({"  uncached", Format("{}: {}", reason, value.get<uint64_t>())});
  if (count("daemon_failures") != 0)
    rows.push_back({"  daemon", Format("out of reach for {} compiles", count("daemon_failures"))});
  return rows;
}

}  // namespace

int ShowStats(bool json, bool zero) {
  const Config config = Config::Load();
  const std::string folder = LocalCache(config, config.endpoints[0]).folder();
  Json stats;
  std::vector<Strings> rows;
  for (const auto& [front_end, title] : {std::pair(FrontEnd::kLibrary, "library"),
                                         {FrontEnd::kLauncher, "archd-nvcc"},
                                         {FrontEnd::kShim, "archctl run"}}) {
    if (zero) ClearCounts(folder, front_end);
    const Counts counts = ReadCounts(folder, front_end);
    const Json& own = stats[kFrontEndNames.at(std::to_underlying(front_end))] = CountsJson(counts);
    if (!counts.empty()) Append(rows, CountsRows(title, own));
  }
  if (zero) return kDone;
  Description daemon;
  try {
    daemon = Ask(DescribeRequest());
  } catch (const Error&) {
    if (!rows.empty()) json ? PrintJson(stats) : PrintTable(rows);
    throw;
  }
  stats["version"] = daemon.version;
  for (const Counter& counter : daemon.counters) stats[counter.name] = counter.value;
  stats["sandboxed"] = daemon.sandbox_problem.empty();
  stats["toolkits"] = Json::array();
  for (const ToolkitInfo& toolkit : daemon.toolkits) {
    stats["toolkits"].push_back({{"version", toolkit.version.ToString()},
                                 {"folder", toolkit.folder},
                                 {"found_by", toolkit.found_by},
                                 {"compilers", toolkit.compilers},
                                 {"architectures", toolkit.architectures},
                                 {"host_compiler", toolkit.host_compiler},
                                 {"problem", toolkit.problem}});
  }
  if (json) {
    PrintJson(stats);
    return kDone;
  }
  const auto count = [&](const char* name) { return stats.value(name, uint64_t{0}); };
  const auto seconds = [&](const char* name) {
    return Format("{:.1f} s", static_cast<double>(count(name)) / 1000);
  };
  Append(rows,
         {{"daemon", Format("archd {}, up for {} s", daemon.version, count("uptime_seconds"))},
          {"hits", Format("{}, which saved {}", count("hits"), seconds("saved_ms"))},
          {"misses", std::to_string(count("misses"))},
          {"compiles",
           Format("{} in {}; {} with a precompiled header; {} failed", count("compiles"),
                  seconds("compile_ms"), count("precompiled_compiles"), count("failures"))},
          {"shared", Format("{} results of archd-nvcc published, {} served",
                            count("packages_published"), count("packages_served"))},
          {"jobs",
           Format("{} of {} running, {} queued", count("running"), count("jobs"), count("queued"))},
          {"store", Format("{} of {}; {} evicted, {} faults", FormatSize(count("store_bytes")),
                           FormatSize(count("store_limit_bytes")), count("evictions"),
                           count("store_faults"))},
          {"sandbox", daemon.sandbox_problem.empty() ? "on" : "off: " + daemon.sandbox_problem}});
  const auto state = [&](const char* name) { return count(name) != 0 ? "up" : "DOWN"; };
  if (stats.contains("s3_up")) {
    rows.push_back(
        {"bucket", Format("{}; {} fetched, {} to upload, {} faults", state("s3_up"),
                          count("s3_fetches"), count("s3_uploads"), count("s3_faults"))});
  }
  if (stats.contains("redis_up")) {
    rows.push_back(
        {"Redis", Format("{}; {} compiles for other replicas, {} faults", state("redis_up"),
                         count("jobs_taken"), count("redis_faults"))});
  }
  for (const ToolkitInfo& toolkit : daemon.toolkits)
    rows.push_back({"toolkit", DescribeToolkit(toolkit)});
  PrintTable(rows);
  return kDone;
}

std::string DescribeToolkit(const ToolkitInfo& toolkit) {
  std::string text = Format("{} (by {})", toolkit.folder, toolkit.found_by);
  if (!toolkit.compilers.empty() && !toolkit.architectures.empty()) {
    text = Format("CUDA {} in {}: {}; sm_{} to sm_{}", toolkit.version.ToString(), text,
                  Join(toolkit.compilers, ", "), toolkit.architectures.front(),
                  toolkit.architectures.back());
  }
  return toolkit.problem.empty() ? text : Format("{}; {}", text, toolkit.problem);
}

}  // namespace archd::impl
