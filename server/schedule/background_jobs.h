// Jobs that the daemon starts by itself, and for which no client waits.
#pragma once

#include "server/schedule/scheduler.h"

namespace archd::impl {

// Gives a namespace's most jobs at once, or 0.
using JobQuota = std::function<unsigned(const std::string& name_space)>;

// Thread-safe. Destroy it only after the scheduler has stopped, or its running job has ended.
class BackgroundJobs {
 public:
  struct Settings {
    std::string name;                  // The scheduler takes it for a client's.
    size_t capacity = 1;               // Beyond so many jobs, the oldest is dropped.
    std::optional<Millis> after_idle;  // See Scheduler::Subscriber.
  };

  BackgroundJobs(Scheduler& scheduler, JobQuota quota, Settings settings)
      : scheduler_(scheduler), quota_(std::move(quota)), settings_(std::move(settings)) {}

  // Does nothing if it has a job with this key.
  void Add(const std::string& name_space, const Digest& key, Scheduler::Work work);
  // After either of these, a job that has started runs on.
  void Cancel(const Digest& key);
  // Those of a namespace, or all if it is empty.
  void Drop(const std::string& name_space);
  // Of those that wait or run.
  std::vector<Digest> Keys();

 private:
  struct Entry {
    std::string name_space;
    Digest key;
    std::unique_ptr<Scheduler::Subscription> subscription;
  };

  void DropFinished();

  Scheduler& scheduler_;
  const JobQuota quota_;
  const Settings settings_;
  std::mutex mutex_;
  std::deque<Entry> entries_;  // Oldest first.
};

}  // namespace archd::impl
