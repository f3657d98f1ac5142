// Runs jobs: each key once however many ask, fairly among clients, within cores and memory.
#pragma once

#include <condition_variable>
#include <deque>
#include <list>
#include <map>
#include <thread>
#include <unordered_map>
#include <unordered_set>

#include "common/base/clock.h"
#include "common/model/protocol.h"

namespace archd::impl {

struct Finish {
  Outcome outcome;
  uint64_t peak_bytes = 0;
  bool killed = false;           // Probably for want of memory; the job is run once more.
  std::shared_ptr<void> litter;  // Released after the waiters have their answer.
  bool postponed = false;        // There is no outcome yet; the job waits for Resume.
};

// Thread-safe. Every Call must be destroyed before it.
class Scheduler {
  struct Job;
  struct Client;

 public:
  struct Settings {
    unsigned jobs = 1;
    size_t queue_length = 1;  // For each client.
    std::function<uint64_t()> available_memory;
  };
  using Work = std::function<Finish()>;

  explicit Scheduler(Settings settings);

  // One request's interest in jobs. Destroying it drops those that have not started and that
  // nobody else waits for.
  class Call {
   public:
    // At most `most_jobs` of `space` run at once; 0 is no limit.
    Call(Scheduler& scheduler, const std::string& client, std::string space, unsigned most_jobs);
    Call(const Call&) = delete;
    ~Call();

    // Exactly one outcome with this `action` number will follow.
    void Submit(uint32_t action, const Digest& key, Work work);
    // The outcomes that are ready, after waiting at most `patience` for one.
    std::vector<Outcome> Wait(Millis patience);

   private:
    friend class Scheduler;

    Scheduler& scheduler_;
    std::map<std::string, Client>::iterator client_;
    const std::string space_;
    const unsigned most_jobs_;
    std::vector<std::shared_ptr<Job>> jobs_;
    std::deque<std::shared_ptr<Job>> queue_;  // May hold jobs that another call has started.
    std::vector<Outcome> ready_;
    std::condition_variable answered_;
    uint64_t last_served_ = 0;
  };

  // Whether there is such a job that has no outcome yet.
  bool Awaits(const Digest& key) const;
  // Ends a job that is not running with an outcome from elsewhere; without one, tries it again.
  void Resume(const Digest& key, std::optional<Outcome> outcome);
  void ResumeAll();
  // How many more jobs could start at once, after waiting at most `patience` for there to be one.
  size_t AwaitRoom(Millis patience);

  uint64_t queued() const;
  uint64_t running() const;

 private:
  struct Job {
    Digest key;
    Work work;
    std::vector<std::pair<Call*, uint32_t>> waiters;
    bool started = false;
    bool retried = false;
    bool running = false;
    bool resumed = false;  // While it ran.
  };
  struct Client {
    size_t references = 0;  // Calls and running jobs.
    size_t waiting = 0;     // Submissions without an outcome.
    unsigned running = 0;
    uint64_t last_served = 0;
  };

  void Serve(const std::stop_token& stop);
  Call* Pick();
  bool HasMemory();
  void Complete(const std::shared_ptr<Job>& job, Finish& finish);
  void Requeue(const std::shared_ptr<Job>& job);
  void Answer(const std::shared_ptr<Job>& job, const Outcome& outcome);
  void Release(std::map<std::string, Client>::iterator client);

  const Settings settings_;
  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  std::condition_variable room_;
  std::unordered_set<Digest> postponed_;
  std::unordered_map<Digest, std::shared_ptr<Job>> jobs_;  // Queued, running or postponed.
  std::map<std::string, Client> clients_;
  std::map<std::string, unsigned> running_by_space_;
  std::list<Call*> calls_;
  unsigned running_ = 0;
  uint64_t clock_ = 0;
  uint64_t capacity_ = 0;                 // Memory that was free when nothing ran.
  uint64_t expected_bytes_ = 1ULL << 30;  // Of the next job.
  std::vector<std::jthread> threads_;
};

}  // namespace archd::impl
