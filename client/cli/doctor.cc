// archctl doctor.
#include <nlohmann/json.hpp>

#include "client/cli/commands.h"
#include "client/cli/terminal.h"
#include "client/core/connection.h"
#include "client/doctor/gpus.h"
#include "client/doctor/machine.h"
#include "client/doctor/report.h"
#include "client/doctor/walk.h"
#include "common/base/locations.h"
#include "common/base/process.h"
#include "common/base/socket.h"

namespace archd::impl {
namespace {

std::vector<Host> HostsOf(const DoctorFlags& flags) {
  std::vector<Host> hosts;
  for (const Target& target : Target::ParseList(Join(flags.architectures, ",")))
    hosts.push_back({"", target.sm});
  for (const std::string& name : flags.gpus) {
    try {
      const Gpu gpu = FindGpu(name);
      hosts.push_back({gpu.name, gpu.sm});
    } catch (const Error& error) {
      throw Error(Code::kInvalid, error.what());  // Status 1 would say that the binary fails.
    }
  }
  if (hosts.empty()) {
    for (const Host& host : VisibleHosts()) {
      if (std::none_of(hosts.begin(), hosts.end(), [&](const Host& other) {
            return other.name == host.name && other.sm == host.sm;
          }))
        hosts.push_back(host);
    }
  }
  for (Host& host : hosts) {
    if (!flags.driver.empty()) host.driver = CudaVersion::Parse(flags.driver);
  }
  return hosts;
}

Json HostReportAsJson(const Examination& examination, size_t number) {
  const Host& host = examination.hosts()[number];
  Json files = Json::array();
  for (const FileReport& file : examination.files()) {
    Json findings = Json::array();
    for (const Finding& finding : file.findings[number]) {
      findings.push_back(
          {{"verdict", file.Excuses(finding, number) ? "other GPUs" : VerdictName(finding.runs)},
           {"fatbins", finding.fatbins},
           {"reason", Reason(finding, host)},
           {"kernels", KernelNames(finding)},
           {"more_kernels", finding.more_kernels},
           {"members", finding.members}});
    }
    Json entries = Json::object();
    for (const auto& [label, count] : file.entries) entries[label.ToString()] = count;
    files.push_back({{"file", file.name},
                     {"verdict", VerdictName(file.Overall(number))},
                     {"system", SystemName(file.system)},
                     {"fatbins", file.fatbins},
                     {"entries", entries},
                     {"findings", findings},
                     {"fix", Remedy(file, examination, number)}});
  }
  return {{"name", host.name},
          {"capability", Target::Device(host.sm).ToString()},
          {"driver", host.driver ? host.driver.ToString() : ""},
          {"verdict", VerdictName(examination.Overall(number))},
          {"files", files}};
}

int ExamineFiles(const DoctorFlags& flags) {
  Examination examination(HostsOf(flags), flags.all);
  Walker walker([&](const std::string& name, const std::string& file, const DeviceCode& code) {
    examination.Add(name, file, code);
  });
  for (const std::string& path : flags.paths) walker.Walk(path);
  const Strings missing(walker.missing_libraries().begin(), walker.missing_libraries().end());
  Runs worst = Runs::kNatively;
  Json devices = Json::array();
  for (size_t host = 0; host < examination.hosts().size() && !examination.files().empty(); ++host) {
    worst = std::max(worst, examination.Overall(host));
    if (flags.json) {
      devices.push_back(HostReportAsJson(examination, host));
    } else {
      Print(DescribeHostReport(examination, host, flags.all));
    }
  }
  if (flags.json) {
    const char* verdict = !examination.files().empty() ? VerdictName(worst)
                          : walker.errors().empty()    ? "no kernels"
                                                       : "unreadable";
    PrintJson({{"verdict", verdict},
               {"devices", devices},
               {"missing_libraries", missing},
               {"errors", walker.errors()}});
  } else {
    if (examination.files().empty() && walker.errors().empty())
      Print(
          "No CUDA kernels are built into it. Those that it compiles or opens while it runs cannot "
          "be seen here.\n");
    if (!missing.empty())
      Print(Format("Not found, and so not checked: {}\n",
                   JoinSome(missing, flags.all ? SIZE_MAX : 8)));
  }
  for (const std::string& error : walker.errors()) Note("archctl: " + error);
  if (!walker.errors().empty()) return kWrongUsage;
  return worst >= Runs::kNotGuaranteed ? kAnswerIsNo : kDone;
}

void CheckDaemon(std::vector<Check>& checks) {
  try {
    const Config config = Config::Load();
    const Endpoint& endpoint = config.endpoints[0];
    if (config.offline || (endpoint.is_private() && !ConnectSocket(PrivateSocket()))) {
      return checks.push_back(
          {"daemon", config.offline ? "not used: ARCHD_OFFLINE is set"
                                    : "none is configured; a private one starts when needed"});
    }
    const Description daemon = Connection(endpoint).Call(DescribeRequest(), {config.patience});
    checks.push_back(
        {"daemon", Format("{} answers: archd {}", endpoint.Describe(), daemon.version)});
    if (daemon.toolkits.empty())
      checks.back().problems.emplace_back(
          "it has no toolkit; run deploy/install-toolkit on its host");
    if (!daemon.sandbox_problem.empty())
      checks.back().finding += "; it serves only its owner, since " + daemon.sandbox_problem;
    for (ToolkitInfo toolkit : daemon.toolkits) {
      const std::string problem = std::exchange(toolkit.problem, "");
      checks.push_back({"daemon's toolkit", DescribeToolkit(toolkit),
                        problem.empty() ? Strings() : Strings{problem}});
    }
  } catch (const Error& error) {
    checks.push_back({"daemon", "not usable", {error.what()}});
  }
}

int ExamineMachine(bool json) {
  std::vector<Check> checks = CheckMachine();
  CheckDaemon(checks);
  std::vector<Strings> rows;
  Json list = Json::array();
  for (const Check& check : checks) {
    list.push_back(
        {{"subject", check.subject}, {"finding", check.finding}, {"problems", check.problems}});
    rows.push_back({check.subject, check.finding});
    for (const std::string& problem : check.problems) rows.push_back({"", "PROBLEM: " + problem});
  }
  json ? PrintJson(list) : PrintTable(rows);
  return rows.size() > checks.size() ? kAnswerIsNo : kDone;
}

}  // namespace

int Doctor(const DoctorFlags& flags) {
  if (!flags.paths.empty()) return ExamineFiles(flags);
  if (!flags.architectures.empty() || !flags.gpus.empty() || !flags.driver.empty()) {
    Fail(Code::kInvalid,
         "--arch, --gpu and --driver need a binary to judge; `archctl device NAME` looks up a GPU");
  }
  return ExamineMachine(flags.json);
}

}  // namespace archd::impl
