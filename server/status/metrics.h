// What the daemon has done since it started, for `archctl stats`, Prometheus and the status page.
#pragma once

#include <deque>
#include <map>
#include <mutex>

#include "common/model/protocol.h"

namespace archd::impl {

// Thread-safe, and bounded whatever clients send.
class Metrics {
 public:
  struct Minute {
    uint64_t number = 0;  // Since 1970.
    uint64_t hits = 0;
    uint64_t compiles = 0;
  };
  struct Device {
    std::string name_space;
    Target target;
    CudaVersion driver;
    auto operator<=>(const Device&) const = default;
  };
  struct Sightings {
    uint64_t requests = 0;
    uint64_t last_seen = 0;
  };
  struct RecentFailure {
    uint64_t time = 0;
    std::string name_space;
    std::string source;
    Target target;
    std::string message;
    std::string log;
  };
  struct Snapshot {
    uint64_t requests = 0;
    uint64_t refusals = 0;
    uint64_t hits = 0;
    uint64_t misses = 0;
    uint64_t compiles = 0;
    uint64_t precompiled_compiles = 0;
    uint64_t failures = 0;
    uint64_t compile_ms = 0;
    uint64_t saved_ms = 0;
    uint64_t action_hits = 0;
    uint64_t packages_served = 0;
    uint64_t packages_published = 0;
    std::array<Minute, 60> minutes;  // By number modulo 60.
    std::map<Device, Sightings> devices;
    std::deque<RecentFailure> recent_failures;  // Newest first.
  };

  void CountRequest();
  void CountRefusal();
  void CountHits(uint64_t hits, uint64_t saved_ms);
  void CountMisses(uint64_t misses);
  void CountCompile(uint64_t elapsed_ms, bool used_precompiled);
  void CountActionHit();
  void CountPackageServed();
  void CountPackagePublished();
  void NoteDevice(const std::string& name_space, const TargetSpec& spec);
  void NoteFailure(const std::string& name_space, const std::string& source, const Target& target,
                   const Failure& failure);

  Snapshot Read() const;

 private:
  Minute& ThisMinute();

  mutable std::mutex mutex_;
  Snapshot data_;
};

struct Figure {
  const char* name;
  bool only_grows;
  const char* help;
  uint64_t value;
};

// All that the daemon can say of itself.
struct Status {
  bool serving = true;
  Description description;
  std::vector<Figure> figures;
  Metrics::Snapshot metrics;
};

}  // namespace archd::impl
