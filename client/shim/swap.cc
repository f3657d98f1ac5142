// libarchd-swap.so: leaves an image alone, swaps it for the farm's cubin, or says why it will fail.
#include "client/shim/swap.h"

#include <unistd.h>

#include <mutex>
#include <set>

#include "client/doctor/assembly.h"
#include "client/doctor/machine.h"
#include "client/doctor/report.h"
#include "client/driver/driver.h"
#include "client/shim/fetch.h"
#include "common/base/log.h"

namespace archd::shim {
namespace {

using namespace archd::impl;  // NOLINT(google-build-using-namespace)

// Never destroyed: a program may load images while it exits.
struct Process {
  const std::vector<Host> hosts = VisibleHosts();
  std::mutex mutex;
  std::set<std::string> explained;
  std::map<std::string, Wrapper> kept;
};

Process& ThisProcess() {
  static auto* const process = new Process;
  return *process;
}

std::vector<Host> HostsOf(const Load& load) {
  const std::vector<Host>& all = ThisProcess().hosts;
  if (!load.for_all_devices) return {all.at(Device::Current().ordinal)};
  std::vector<Host> kinds;
  for (const Host& host : all) {
    if (std::ranges::count(kinds, host.sm, &Host::sm) == 0) kinds.push_back(host);
  }
  return kinds;
}

// Once for each file and cause, since a library has hundreds of fatbins.
void Explain(const ProgramImage& image, const Host& host, Cause cause, std::string_view trouble) {
  Examination examination({host}, false);
  const std::string name = image.Name();
  examination.Add(name, name, image.code());
  if (examination.files().empty() || examination.Overall(0) != Runs::kNo) return;
  std::unique_lock lock(ThisProcess().mutex);
  if (!ThisProcess()
           .explained.insert(Format("{} {} {}", name, host.sm, static_cast<int>(cause)))
           .second)
    return;
  lock.unlock();
  std::string text = "archd: " + DescribeHostReport(examination, 0, false);
  if (!trouble.empty()) text += Format("    archd could not assemble it: {}\n", trouble);
  WriteAll(STDERR_FILENO, Printable(text));
}

// The cubin for this host, or nothing.
std::string Help(const Load& load, const ProgramImage& image, const Host& host) {
  const Fatbin& fatbin = image.code().fatbins[0];
  const Verdict verdict = JudgeLinked(fatbin, image.code().units, host);
  Log(Level::kDebug, "image",
      {{"verdict", VerdictName(verdict.runs)}, {"units", image.code().units.size()}});
  if (verdict.runs == Runs::kNatively) return {};
  std::string trouble;
  try {
    const auto request = load.tuned ? std::nullopt : AssemblyFor(fatbin, image.code().units, host);
    if (request) return FetchCubin(*request, image, host, verdict.runs == Runs::kAfterJit);
  } catch (const Error& error) {
    trouble = error.what();
    Log(Level::kWarn, "image left alone", {{"file", image.Name()}, {"reason", trouble}});
  }
  if (verdict.runs == Runs::kNo) Explain(image, host, verdict.cause, trouble);
  return {};
}

bool Swap(const Load& load, Attempt attempt, void* context) {
  const std::optional<ProgramImage> image = ProgramImage::Read(load);
  if (!image) return false;
  const std::vector<Host> hosts = HostsOf(load);
  Strings cubins;
  for (const Host& host : hosts) {
    if (std::string cubin = Help(load, *image, host); !cubin.empty())
      cubins.push_back(std::move(cubin));
  }
  if (cubins.empty()) return false;
  std::vector<std::string_view> parts(cubins.begin(), cubins.end());
  if (cubins.size() < hosts.size()) {  // The other devices need what it had.
    if (!IsFatbin(image->bytes())) return false;
    parts.push_back(image->bytes());
  }
  std::string fatbin = MergeFatbins(parts);
  if (!image->wrapper() && !load.preserved) return attempt(context, fatbin.data());

  std::unique_lock lock(ThisProcess().mutex);
  auto& [bytes, wrapper] = *ThisProcess().kept.try_emplace(std::move(fatbin)).first;
  if (wrapper.data == nullptr) {
    wrapper = image->wrapper().value_or(Wrapper());
    wrapper.data = bytes.data();
  }
  lock.unlock();
  return attempt(context, image->wrapper() ? static_cast<const void*>(&wrapper) : bytes.data());
}

}  // namespace

bool ArchdSwap(const Load& load, Attempt attempt, void* context) noexcept {
  try {
    return Swap(load, attempt, context);
  } catch (const std::exception& error) {
    Log(Level::kWarn, "image left alone", {{"reason", error.what()}});
    return false;
  }
}

}  // namespace archd::shim
