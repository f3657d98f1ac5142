// The commands that look after a daemon and the local cache.
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "client/cli/commands.h"
#include "client/cli/terminal.h"
#include "client/core/connection.h"
#include "client/core/local_cache.h"
#include "client/launcher/tally.h"
#include "common/base/locations.h"
#include "common/base/toml.h"
#include "common/model/protocol.h"

namespace archd::impl {
namespace {

// One call to the configured daemon. A reply's epoch reaches the local cache.
template <class Request>
typename Request::Reply Ask(const Request& request) {
  const Config config = Config::Load();
  if (config.offline)
    Fail(Code::kUnavailable, "ARCHD_OFFLINE is set, and this command needs the daemon");
  auto reply = Connection(config.endpoints[0]).Call(request);
  if constexpr (requires { reply.epoch; })
    LocalCache(config, config.endpoints[0]).NoteEpoch(reply.epoch);
  return reply;
}

Role ParseRole(const std::string& name) {
  const auto* found = std::find(kRoleNames.begin(), kRoleNames.end(), Lower(name));
  if (found == kRoleNames.end())
    Fail(Code::kInvalid, "'{}' is not a role; choose read, build, publish or admin", name);
  return static_cast<Role>(found - kRoleNames.begin());
}

Json LauncherJson(launcher::Counts counts) {
  Json json = {{"hits", counts["local_hits"] + counts["shared_hits"]}};
  for (const char* name : {"local_hits", "shared_hits", "misses", "stage_hits", "stage_misses",
                           "saved_ms", "daemon_failures"})
    json[name] = counts[name];
  json["uncached"] = Json::object();
  for (const auto& [name, value] : counts) {
    if (std::string_view reason = name; Consume(reason, launcher::kUncachedPrefix))
      json["uncached"][std::string(reason)] = value;
  }
  return json;
}

std::vector<Strings> LauncherRows(const Json& json) {
  const auto count = [&](const char* name) { return json.value(name, uint64_t{0}); };
  std::vector<Strings> rows = {
      {"archd-nvcc", Format("{} hits ({} local, {} shared), {} misses; {:.1f} s saved",
                            count("hits"), count("local_hits"), count("shared_hits"),
                            count("misses"), static_cast<double>(count("saved_ms")) / 1000)},
      {"  device stages", Format("{} reused, {} run", count("stage_hits"), count("stage_misses"))}};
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
  if (zero) {
    launcher::ClearCounts(folder);
    return kDone;
  }
  const launcher::Counts counts = launcher::ReadCounts(folder);
  Json stats = {{"launcher", LauncherJson(counts)}};
  std::vector<Strings> rows =
      counts.empty() ? std::vector<Strings>() : LauncherRows(stats["launcher"]);
  Description daemon;
  try {
    daemon = Ask(DescribeRequest());
  } catch (const Error&) {
    if (!counts.empty()) json ? PrintJson(stats) : PrintTable(rows);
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

int ShowCache(bool clear, bool json) {
  const Config config = Config::Load();
  const LocalCache::Usage usage = clear ? LocalCache::Clear(config) : LocalCache::Measure(config);
  if (json) {
    PrintJson({{"folder", config.cache_folder},
               {"entries", usage.entries},
               {"bytes", usage.bytes},
               {"damaged", usage.damaged},
               {"limit_bytes", config.cache_bytes}});
  } else if (clear) {
    Print(Format("Removed {} entries ({}) from {}\n", usage.entries, FormatSize(usage.bytes),
                 config.cache_folder));
  } else {
    Print(Format("{}: {} entries, {} of {}; {} were found damaged\n", config.cache_folder,
                 usage.entries, FormatSize(usage.bytes), FormatSize(config.cache_bytes),
                 usage.damaged));
  }
  return kDone;
}

int Stop() {
  Print(StopPrivateDaemon() ? "The private daemon has stopped.\n"
                            : "No private daemon is running.\n");
  return kDone;
}

int Warm(const SourceFlags& flags, const std::string& within) {
  WarmRequest request{flags.Targets(), flags.ToRequest().want.driver, ParseSeconds(within)};
  // "sm_100" here means that GPU, which will ask for whatever suits it best.
  for (Target& target : request.targets) {
    if (target.suffix == Target::Suffix::kNone && !target.is_ptx())
      target = Target::Device(target.sm);
  }
  WarmReply totals;
  size_t failed = 0;
  ProgressLine progress;
  Connection(Config::Load().endpoints[0]).Stream(request, {Seconds(120)}, [&](WarmReply reply) {
    totals = std::move(reply);
    progress.Clear();
    for (const std::string& failure : totals.failures) Note("archctl: " + failure);
    failed += totals.failures.size();
    progress.Show("warming", totals.compiled + totals.present + failed, totals.total);
  });
  progress.Clear();
  Print(Format("{} variants: {} compiled, {} already there, {} failed\n", totals.total,
               totals.compiled, totals.present, failed));
  return failed == 0 ? kDone : kAnswerIsNo;
}

int CreateToken(const TokenFlags& flags) {
  const TokenInfo token{
      .name = flags.name,
      .role = ParseRole(flags.role),
      .space = {flags.space, flags.parent,
                flags.quota_bytes.empty() ? 0 : ParseSize(flags.quota_bytes), flags.quota_jobs},
      .expires = flags.expires.empty() ? 0 : UnixSeconds() + ParseSeconds(flags.expires)};
  const Credentials credentials = Ask(CreateTokenRequest{token});
  std::string address = flags.address.empty() ? credentials.address : flags.address;
  if (address.empty()) {
    address = Config::Load().endpoints[0].address;
    if (address.empty()) address = "unix:" + PrivateSocket();
    Note(
        "archctl: note: this daemon listens on no TCP address, so the file works only for its "
        "owner");
  }
  std::string file = Format(
      "# For ARCHD_CONFIG. Keep it secret: it holds the token '{}'.\nserver = {}\ntoken = {}\n",
      flags.name, TomlString(address), TomlString(credentials.token));
  if (!credentials.server_name.empty())
    file += Format("server_name = {}\n", TomlString(credentials.server_name));
  if (!credentials.ca_certificate.empty())
    file += Format("ca_certificate = {}\n", TomlString(credentials.ca_certificate));
  // The shell has made `> client.toml` readable by everyone.
  if (struct stat status{}; fstat(STDOUT_FILENO, &status) == 0 && S_ISREG(status.st_mode))
    fchmod(STDOUT_FILENO, 0600);
  Print(file);
  return kDone;
}

int ListTokens(bool json) {
  Json list = Json::array();
  std::vector<Strings> rows = {{"NAME", "ROLE", "NAMESPACE", "CREATED", "EXPIRES"}};
  for (const TokenInfo& token : Ask(ListTokensRequest()).tokens) {
    const Namespace& space = token.space;
    list.push_back({{"name", token.name},
                    {"role", RoleName(token.role)},
                    {"namespace", space.name},
                    {"parent", space.parent},
                    {"quota_bytes", space.most_bytes},
                    {"quota_jobs", space.most_jobs},
                    {"created", token.created},
                    {"expires", token.expires}});
    rows.push_back({token.name, std::string(RoleName(token.role)),
                    space.name + (space.parent.empty() ? "" : ", reads " + space.parent),
                    FormatTime(token.created),
                    token.expires == 0 ? "never" : FormatTime(token.expires)});
  }
  json ? PrintJson(list) : PrintTable(rows);
  return kDone;
}

int RevokeToken(const std::string& name) {
  Ask(RevokeTokenRequest{name});
  Print(Format("Revoked '{}'.\n", name));
  return kDone;
}

int Purge(const PurgeFlags& flags) {
  const PurgeReply reply = Ask(PurgeRequest{flags.space, std::string(NameOf(flags.source)),
                                            CanonicalPin(flags.toolkit), flags.token});
  Print(Format("Purged {} variants; {} freed.\n", reply.variants, FormatSize(reply.bytes)));
  return kDone;
}

}  // namespace archd::impl
