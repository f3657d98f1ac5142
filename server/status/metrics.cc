#include "server/status/metrics.h"

#include "common/base/clock.h"

namespace archd::impl {
namespace {

constexpr size_t kMaxDevices = 1000;
constexpr size_t kMaxFailures = 50;
constexpr size_t kMaxLogBytes = 8192;

}  // namespace

Metrics::Minute& Metrics::ThisMinute() {
  const uint64_t number = UnixSeconds() / 60;
  Minute& minute = data_.minutes[number % data_.minutes.size()];
  if (minute.number != number) minute = {number};
  return minute;
}

void Metrics::CountRequest() {
  const std::lock_guard lock(mutex_);
  ++data_.requests;
}

void Metrics::CountRefusal() {
  const std::lock_guard lock(mutex_);
  ++data_.refusals;
}

void Metrics::CountHits(uint64_t hits, uint64_t saved_ms) {
  const std::lock_guard lock(mutex_);
  data_.hits += hits;
  data_.saved_ms += saved_ms;
  ThisMinute().hits += hits;
}

void Metrics::CountMisses(uint64_t misses) {
  const std::lock_guard lock(mutex_);
  data_.misses += misses;
}

void Metrics::CountCompile(uint64_t elapsed_ms, bool used_precompiled) {
  const std::lock_guard lock(mutex_);
  ++data_.compiles;
  data_.precompiled_compiles += static_cast<uint64_t>(used_precompiled);
  data_.compile_ms += elapsed_ms;
  ++ThisMinute().compiles;
}

void Metrics::CountActionHit() {
  const std::lock_guard lock(mutex_);
  ++data_.action_hits;
}

void Metrics::CountPackageServed() {
  const std::lock_guard lock(mutex_);
  ++data_.packages_served;
}

void Metrics::CountPackagePublished() {
  const std::lock_guard lock(mutex_);
  ++data_.packages_published;
}

void Metrics::NoteDevice(const std::string& name_space, const TargetSpec& spec) {
  const Device device{name_space, spec.target, spec.driver};
  const std::lock_guard lock(mutex_);
  if (data_.devices.size() >= kMaxDevices && !data_.devices.contains(device)) return;
  Sightings& sightings = data_.devices[device];
  ++sightings.requests;
  sightings.last_seen = UnixSeconds();
}

void Metrics::NoteFailure(const std::string& name_space, const std::string& source,
                          const Target& target, const Failure& failure) {
  const std::lock_guard lock(mutex_);
  ++data_.failures;
  data_.recent_failures.push_front({UnixSeconds(), name_space, source, target,
                                    failure.message.substr(0, kMaxLogBytes),
                                    failure.log.substr(0, kMaxLogBytes)});
  if (data_.recent_failures.size() > kMaxFailures) data_.recent_failures.pop_back();
}

Metrics::Snapshot Metrics::Read() const {
  const std::lock_guard lock(mutex_);
  return data_;
}

}  // namespace archd::impl
