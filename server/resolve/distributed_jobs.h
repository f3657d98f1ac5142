// Jobs in a farm: each is compiled once, by whichever replica has a free core.
#pragma once

#include "server/farm/redis_job_queue.h"
#include "server/resolve/jobs.h"
#include "server/toolkit/toolkits.h"

namespace archd::impl {

// What replicas tell each other through Redis: a job that another may take, and its outcome.
struct OfferedJob {
  std::string name_space;
  std::string token;
  Digest toolkit;
  Target target;
  Target frontend;
  KeptAction kept;

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.name_space}, Field{2, m.token}, Field{3, m.toolkit}, Field{4, m.target},
          Field{5, m.frontend}, Field{6, m.kept});
  }
};

struct FinishedJob {
  Digest key;
  std::string name_space;
  EntryMetadata metadata;
  Outcome outcome;

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.key}, Field{2, m.name_space}, Field{3, m.metadata}, Field{4, m.outcome});
  }
};

// Thread-safe.
class DistributedJobs {
 public:
  DistributedJobs(RedisJobQueue& job_queue, Jobs& jobs, TieredStore& store, Scheduler& scheduler,
                  Toolkits& toolkits);

  // Runs the job under its lease, or postpones it while another replica has that.
  Scheduler::Work WorkOn(std::shared_ptr<const Miss> miss);

  // Lets other replicas take these jobs, for as long as the result is held.
  std::shared_ptr<void> Offer(std::vector<std::shared_ptr<const Miss>> misses);

  // Takes no more jobs from others.
  void Retire() { retired_ = true; }
  // Leaves the scheduler alone from now on. Its jobs may still use this.
  void Stop();

  uint64_t taken() const { return taken_; }

 private:
  struct Turn;
  struct Offered;

  JobResult Try(Turn& turn);
  JobResult RunLeased(Turn& turn);
  std::optional<Outcome> Accept(const Digest& key, const std::optional<std::string>& message);
  void Post(Offered& offered);
  void TakeJobs();
  void Listen();

  RedisJobQueue& job_queue_;
  Jobs& jobs_;
  TieredStore& store_;
  Scheduler& scheduler_;
  Toolkits& toolkits_;
  std::atomic<bool> retired_ = false;
  std::atomic<uint64_t> taken_ = 0;
  std::list<Scheduler::Subscription> subscriptions_;  // For the jobs that were taken.
  Clock::time_point last_retry_;

  Pool poster_{1};
  std::optional<Periodic> taker_;
  std::optional<Periodic> listener_;
};

}  // namespace archd::impl
