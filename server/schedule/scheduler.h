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
#include "common/base/pool.h"
#include "common/model/protocol.h"

namespace archd::impl {

struct JobResult {
  Outcome outcome;
  uint64_t peak_bytes = 0;
  bool killed = false;            // Probably for want of memory; the job is run once more.
  std::shared_ptr<void> scratch;  // Released after the waiters have their answer.
  bool postponed = false;         // There is no outcome yet; the job waits for Resume.
};

// The outcome of one action of a batch. All that waited for the same job share it.
struct Answer {
  uint32_t action = 0;
  std::shared_ptr<const Outcome> outcome;
};

// Thread-safe. Every Subscription must be destroyed before it.
class Scheduler {
  struct Job;
  struct Client;

 public:
  struct Settings {
    unsigned jobs = 1;
    size_t queue_length = 1;  // For each client.
    std::function<uint64_t()> available_memory;
  };
  // Only a job that runs in idle time gets a token that can be stopped. If it is, the job should
  // return soon; its result is dropped, and it runs again later.
  using Work = std::function<JobResult(const std::stop_token& yield)>;

  struct Subscriber {
    std::string client;  // Clients take turns.
    std::string name_space;
    unsigned max_jobs = 0;  // Of the namespace at once; 0 is no limit.
    Wake wake;              // Called when there are answers.
    // If set, the jobs run in idle time: one at a time, after no other job has run for this long.
    // They yield to any other job that lacks room.
    std::optional<Millis> after_idle;
  };

  // One request's interest in jobs. Destroying it drops those that have not started and that
  // nobody else waits for.
  class Subscription {
   public:
    Subscription(Scheduler& scheduler, Subscriber subscriber);
    Subscription(const Subscription&) = delete;
    ~Subscription();

    // Exactly one answer with this `action` number will follow.
    void Submit(uint32_t action, const Digest& key, Work work);
    std::vector<Answer> TakeAnswers();

   private:
    friend class Scheduler;

    Scheduler& scheduler_;
    const Subscriber subscriber_;
    uint64_t number_;
    std::map<std::string, Client>::iterator client_;
    std::vector<std::shared_ptr<Job>> jobs_;
    std::deque<std::shared_ptr<Job>> queue_;  // May hold jobs that have started for another.
    std::vector<Answer> answers_;
    uint64_t last_served_ = 0;
  };

  explicit Scheduler(Settings settings);
  // Waits for the running jobs, and starts no more.
  void Stop();

  // Whether there is such a job that has no outcome yet.
  bool Awaits(const Digest& key) const;
  // Ends a job that is not running with an outcome from elsewhere; without one, tries it again.
  void Resume(const Digest& key, std::optional<Outcome> outcome);
  void ResumeAll();

  // These three leave out the jobs for idle time.
  // How many more jobs could start at once, after waiting at most `patience` for there to be one.
  size_t AwaitRoom(Millis patience);
  uint64_t queued() const;
  uint64_t running() const;

 private:
  struct Job {
    Digest key;
    Work work;
    std::string name_space;
    bool idle = false;  // It has been submitted only for idle time.
    std::vector<std::pair<Subscription*, uint32_t>> waiters;
    std::stop_source yield{std::nostopstate};
    bool started = false;
    bool retried = false;
    bool running = false;
    bool resumed = false;  // While it ran.
  };
  struct Client {
    size_t references = 0;  // Subscriptions and running jobs.
    size_t waiting = 0;     // Submissions without an outcome.
    unsigned running = 0;
    uint64_t last_served = 0;
  };

  void Serve(const std::stop_token& stop);
  Subscription* Pick();
  bool IsAtQuota(const Subscriber& subscriber, bool count_idle) const;
  bool HasMemory();
  Deadline MakeRoom();
  void Run(Subscription& subscription, std::unique_lock<std::mutex>& lock);
  void Complete(const std::shared_ptr<Job>& job, JobResult& result);
  void Requeue(const std::shared_ptr<Job>& job);
  void Deliver(const std::shared_ptr<Job>& job, Outcome outcome);
  void Forget(const Job& job);
  void Release(std::map<std::string, Client>::iterator client);
  size_t CountActive() const { return jobs_.size() - idle_jobs_ - postponed_.size(); }
  size_t CountRunning() const;

  const Settings settings_;
  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  uint64_t changes_ = 0;
  std::condition_variable room_;
  std::unordered_map<Digest, std::shared_ptr<Job>> jobs_;  // Queued, running or postponed.
  size_t idle_jobs_ = 0;                                   // Among them.
  std::unordered_set<Digest> postponed_;
  std::list<std::shared_ptr<Job>> running_;  // In the order in which they started.
  std::map<std::string, Client> clients_;
  std::map<uint64_t, Subscription*> with_queue_;  // Oldest first.
  uint64_t clock_ = 0;
  Clock::time_point last_start_;  // These two are of jobs that are not for idle time.
  Clock::time_point last_end_;
  uint64_t capacity_ = 0;                 // Memory that was free when nothing ran.
  uint64_t expected_bytes_ = 1ULL << 30;  // Of the next job.
  std::vector<std::jthread> threads_;
};

}  // namespace archd::impl
