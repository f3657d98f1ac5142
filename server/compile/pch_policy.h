// Decides which precompiled headers are made, and when. They make a compile faster and never change
// its result.
//
// After a source's first compile, its header is made in idle time, in case the source comes again.
// Once a second compile lacks the same header, that is an ordinary job, which takes its turn.
#pragma once

#include <condition_variable>

#include "server/compile/pch_cache.h"
#include "server/schedule/background_jobs.h"

namespace archd::impl {

// Thread-safe.
class PchPolicy {
 public:
  PchPolicy(std::string scratch_folder, uint64_t max_bytes, Scheduler& scheduler,
            const JobQuota& quota);

  // Drops the headers of a namespace, or all if it is empty; also the ones being made.
  void Clear(const std::string& name_space);

  uint64_t bytes() const;
  // How many are being made or wait for that.
  uint64_t pending();

 private:
  friend class PchSession;

  // What is known of the sources that could share a header (prefix.h).
  struct Family {
    std::string name_space;
    bool cleared = false;  // While its header was being made.
    MacroNames pinned;     // The headers depend on their values, so these cannot be bound late.
    Digest need;           // The options and files of the last task that found no header,
    unsigned misses = 0;   // and how many in a row had them.
    Digest failed_need;    // Those for which the header could not be made.
    bool has_built = false;
    std::optional<Clock::time_point> build_start;
    std::optional<Deadline> end_of_waiting;
    Millis plain_time{};  // Of a compile with no header.
  };
  struct Order {
    Prefix prefix;
    Task task;
    std::string text;
    Digest need;
  };

  static MacroNames LateBound(const Family& family, const Task& task);
  void Submit(Order order, bool urgent);
  JobResult Build(const Order& order, const std::stop_token& yield);

  const std::string scratch_folder_;
  mutable std::mutex mutex_;
  std::condition_variable build_ended_;
  PchCache cache_;
  std::unordered_map<Digest, Family> families_;
  BackgroundJobs urgent_jobs_;
  BackgroundJobs idle_jobs_;
};

// One compile's use of precompiled headers. The task and the text must outlive it.
class PchSession {
 public:
  struct Choice {
    const Prefix* prefix = nullptr;
    std::shared_ptr<const PrecompiledHeader> header;  // Null if there is none.
  };

  PchSession(PchPolicy& policy, const Task& task, const std::string& text);

  // The header of the longest prefix that has one. Orders those that earlier compiles lacked too,
  // and waits for one that is nearly made.
  Choice Find();
  // Find no longer gives that header for this source.
  void Refuse(const Choice& choice);
  // Find no longer gives it for any.
  void Discard(const Choice& choice);
  // Orders what would have made this compile faster. `plain_time` counts if no header was used.
  void Succeeded(const Choice& used, Millis plain_time);

 private:
  Choice Match();
  Digest RefusalKey(const Prefix& prefix) const;
  bool CountMiss(const Prefix& prefix);
  void Order(const Prefix& prefix, const Digest& need, bool urgent);

  PchPolicy& policy_;
  const Task& task_;
  const std::string& text_;
  const std::vector<Prefix> prefixes_;
  bool may_order_ = true;
};

}  // namespace archd::impl
