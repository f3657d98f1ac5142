// Jobs in a farm: each is compiled once, by whichever replica has a free core.
#pragma once

#include "server/farm/job_board.h"
#include "server/resolve/jobs.h"
#include "server/toolkit/toolkits.h"

namespace archd::impl {

// Thread-safe.
class Teamwork {
 public:
  Teamwork(JobBoard& board, Jobs& jobs, Tiers& store, Scheduler& scheduler, Toolkits& toolkits);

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
  struct Attempt;
  struct Offered;

  Finish Try(Attempt& attempt);
  Finish RunLeased(Attempt& attempt);
  std::optional<Outcome> Accept(const Digest& key, const std::optional<std::string>& message);
  void Post(Offered& offered);
  void TakeJobs();
  void Listen();

  JobBoard& board_;
  Jobs& jobs_;
  Tiers& store_;
  Scheduler& scheduler_;
  Toolkits& toolkits_;
  std::atomic<bool> retired_ = false;
  std::atomic<uint64_t> taken_ = 0;
  std::list<Scheduler::Call> calls_;  // For the jobs that were taken.
  Clock::time_point last_retry_;

  Pool poster_{1};
  std::optional<Periodic> taker_;
  std::optional<Periodic> listener_;
};

}  // namespace archd::impl
