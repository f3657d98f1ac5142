#include "server/toolkit/toolkits.h"

#include <malloc.h>

#include "common/base/log.h"

namespace archd::impl {
namespace {

std::shared_ptr<const Toolkit> Examine(const ToolkitSource& source,
                                       const ToolkitSettings& settings) {
  auto toolkit = std::make_shared<const Toolkit>(source, settings);
  const ToolkitInfo& info = toolkit->info();
  LogFields fields = {{"folder", info.folder},
                      {"found_by", info.found_by},
                      {"version", info.version.ToString()},
                      {"compilers", Join(info.compilers, " ")}};
  if (!info.problem.empty()) fields.emplace_back("problem", info.problem);
  Log(info.problem.empty() && info.found_by != "PATH" ? Level::kInfo : Level::kWarn, "toolkit",
      fields);
  return toolkit;
}

}  // namespace

Toolkits::Toolkits(std::vector<ToolkitSource> sources, ToolkitSettings settings)
    : sources_(std::move(sources)), settings_(std::move(settings)), recheck_(Seconds(60), [this] {
        const auto set = Current();
        for (const auto& toolkit : set->toolkits) toolkit->Unchanged(Scrutiny::kEverything);
        Current();
      }) {
  const std::lock_guard lock(mutex_);
  Refresh(std::make_shared<ToolkitSet>());
}

std::shared_ptr<const ToolkitSet> Toolkits::ExamineAll(const ToolkitSet& old) {
  std::vector<std::future<std::shared_ptr<const Toolkit>>> examinations;
  auto set = std::make_shared<ToolkitSet>();
  for (const ToolkitSource& source : sources_) {
    const auto kept =
        std::find_if(old.toolkits.begin(), old.toolkits.end(), [&](const auto& toolkit) {
          return toolkit->info().folder == source.folder && toolkit->Unchanged(Scrutiny::kEvents);
        });
    if (kept != old.toolkits.end()) {
      examinations.push_back(std::async(std::launch::deferred, [kept] { return *kept; }));
    } else {
      examinations.push_back(std::async(std::launch::async, Examine, source, settings_));
    }
  }
  for (auto& examination : examinations) set->toolkits.push_back(examination.get());
  std::stable_sort(set->toolkits.begin(), set->toolkits.end(), [](const auto& a, const auto& b) {
    return a->info().version > b->info().version;
  });
  KeyBuilder key("toolkits");
  for (const auto& toolkit : set->toolkits) {
    if (toolkit->usable()) key.Add(Join(toolkit->info().compilers, " "), toolkit->digest());
  }
  set->digest = key.Finish();
  malloc_trim(0);
  const std::lock_guard lock(mutex_);
  known_ = set;
  return set;
}

// The caller holds mutex_.
void Toolkits::Refresh(std::shared_ptr<const ToolkitSet> old) {
  ++refreshes_;
  const auto wake_all = [this] {
    const std::lock_guard lock(mutex_);
    for (const Wake& wake : std::exchange(wakes_, {})) wake();
  };
  // The future keeps its task, which must not keep the old toolkits and their workers.
  current_ = examiner_.Post(
      [this, old = std::move(old)]() mutable { return ExamineAll(*std::exchange(old, nullptr)); },
      wake_all);
}

std::shared_ptr<const ToolkitSet> Toolkits::TryCurrent(const Wake& wake) {
  std::unique_lock lock(mutex_);
  while (IsReady(current_)) {
    const std::shared_ptr<const ToolkitSet> set = current_.get();
    const uint64_t refreshes = refreshes_;
    lock.unlock();
    if (std::ranges::all_of(set->toolkits,
                            [](const auto& one) { return one->Unchanged(Scrutiny::kEvents); }))
      return set;
    lock.lock();
    if (refreshes_ == refreshes) Refresh(set);
  }
  if (wake) wakes_.push_back(wake);
  return nullptr;
}

std::shared_ptr<const ToolkitSet> Toolkits::Current() {
  while (true) {
    if (auto set = TryCurrent(nullptr)) return set;
    std::unique_lock lock(mutex_);
    const Future examination = current_;
    lock.unlock();
    examination.wait();
  }
}

std::shared_ptr<const ToolkitSet> Toolkits::Known() {
  const std::lock_guard lock(mutex_);
  return known_;
}

void Toolkits::WarmUp() {
  const auto set = Current();
  try {
    if (!set->toolkits.empty() && set->toolkits[0]->usable()) set->toolkits[0]->workers().Hello();
  } catch (const Error& error) {
    Log(Level::kError, "worker does not start", {{"reason", error.what()}});
  }
}

void Toolkits::StopWorkers() {
  const auto set = Current();
  for (const auto& toolkit : set->toolkits) {
    if (toolkit->usable()) toolkit->workers().Stop();
  }
}

}  // namespace archd::impl
