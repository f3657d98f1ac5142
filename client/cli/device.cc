// archctl device.
#include <nlohmann/json.hpp>

#include "client/cli/commands.h"
#include "client/cli/terminal.h"
#include "client/doctor/gpus.h"
#include "client/doctor/machine.h"
#include "client/doctor/wording.h"

namespace archd::impl {

int ShowDevices(const std::string& name, bool json) {
  std::vector<Host> hosts;
  if (name.empty()) {
    hosts = VisibleHosts();
  } else if (name.contains('.') || name.starts_with("sm_")) {
    hosts.push_back({"", Target::Parse(name).sm});
  } else {
    const Gpu gpu = FindGpu(name);
    hosts.push_back({gpu.name, gpu.sm});
  }
  Json list = Json::array();
  for (const Host& host : hosts) {
    const std::vector<Target> targets = {{host.sm}};
    const std::string toolkits = ToolkitRange(targets, host.driver);
    std::vector<Strings> rows = {{"  toolkit", toolkits.empty() ? "CUDA 12 or newer" : toolkits}};
    Json settings;
    for (const System system : kBuildSystems) {
      rows.push_back({Format("  {}", SystemName(system)), BuildSetting(system, targets)});
      settings[SystemName(system)] = rows.back()[1];
    }
    list.push_back({{"name", host.name},
                    {"capability", Target::Device(host.sm).ToString()},
                    {"arch", targets[0].ToString()},
                    {"generation", GenerationName(host.sm)},
                    {"driver", host.driver ? host.driver.ToString() : ""},
                    {"toolkit", rows[0][1]},
                    {"settings", settings}});
    if (json) continue;
    Print(Format("{}{}: {}, {}\n", name.empty() ? Format("Device {}, ", list.size() - 1) : "",
                 DescribeHost(host), targets[0].ToString(), GenerationName(host.sm)));
    if (list.size() == hosts.size() || hosts[list.size()].sm != host.sm) PrintTable(rows);
  }
  if (json) PrintJson(list);
  return kDone;
}

}  // namespace archd::impl
