#include "server/schedule/scheduler.h"

#include <algorithm>
#include <ranges>

namespace archd::impl {
namespace {

constexpr Millis kMemoryRecheck(200);

}  // namespace

// One thread more than can run jobs, so that one is always free to make an idle job yield.
Scheduler::Scheduler(Settings settings) : settings_(std::move(settings)) {
  while (threads_.size() <= settings_.jobs)
    threads_.emplace_back([this](const std::stop_token& stop) { Serve(stop); });
}

void Scheduler::Stop() {
  for (std::jthread& thread : threads_) thread.request_stop();
  threads_.clear();
}

Scheduler::Subscription::Subscription(Scheduler& scheduler, Subscriber subscriber)
    : scheduler_(scheduler), subscriber_(std::move(subscriber)) {
  const std::lock_guard lock(scheduler_.mutex_);
  number_ = ++scheduler_.clock_;
  client_ = scheduler_.clients_.try_emplace(subscriber_.client).first;
  ++client_->second.references;
}

Scheduler::Subscription::~Subscription() {
  const std::lock_guard lock(scheduler_.mutex_);
  for (const std::shared_ptr<Job>& job : jobs_) {
    const size_t left =
        std::erase_if(job->waiters, [this](const auto& waiter) { return waiter.first == this; });
    client_->second.waiting -= left;
    if (left > 0 && job->waiters.empty() && !job->running) scheduler_.Forget(*job);
  }
  scheduler_.with_queue_.erase(number_);
  scheduler_.Release(client_);
}

void Scheduler::Subscription::Submit(uint32_t action, const Digest& key, Work work) {
  const std::lock_guard lock(scheduler_.mutex_);
  const size_t limit = scheduler_.settings_.queue_length;
  if (client_->second.waiting >= limit && !scheduler_.jobs_.contains(key)) {
    const Failure failure{
        Code::kLimit,
        Format("this client has {} jobs waiting, which is the limit on queue length (--queue)",
               limit)};
    answers_.push_back({action, std::make_shared<Outcome>(Outcome{.failure = failure})});
    return;
  }
  std::shared_ptr<Job>& job = scheduler_.jobs_[key];
  if (!job) {
    job = std::make_shared<Job>(Job{key, std::move(work), subscriber_.name_space, true});
    ++scheduler_.idle_jobs_;
  }
  if (!subscriber_.after_idle && std::exchange(job->idle, false)) --scheduler_.idle_jobs_;
  job->waiters.emplace_back(this, action);
  ++client_->second.waiting;
  jobs_.push_back(job);
  if (job->started) return;
  queue_.push_back(job);
  scheduler_.with_queue_.emplace(number_, this);
  ++scheduler_.changes_;
  scheduler_.changed_.notify_one();
}

std::vector<Answer> Scheduler::Subscription::TakeAnswers() {
  const std::lock_guard lock(scheduler_.mutex_);
  return std::exchange(answers_, {});
}

bool Scheduler::IsAtQuota(const Subscriber& subscriber, bool count_idle) const {
  return subscriber.max_jobs != 0 &&
         std::ranges::count_if(running_, [&](const std::shared_ptr<Job>& job) {
           return job->name_space == subscriber.name_space && (count_idle || !job->idle);
         }) >= subscriber.max_jobs;
}

// The client with the fewest running jobs goes first, then whoever has waited longest for a turn.
// Among the jobs for idle time, those that need the least of it go first.
Scheduler::Subscription* Scheduler::Pick() {
  const auto rank = [](const Subscription* one) {
    const Client& client = one->client_->second;
    return std::tie(one->subscriber_.after_idle, client.running, client.last_served,
                    one->last_served_);
  };
  Subscription* best = nullptr;
  for (auto entry = with_queue_.begin(); entry != with_queue_.end();) {
    Subscription& one = *entry->second;
    while (!one.queue_.empty() && one.queue_.front()->started) one.queue_.pop_front();
    entry = one.queue_.empty() ? with_queue_.erase(entry) : std::next(entry);
    const bool idle = one.subscriber_.after_idle.has_value();
    if (one.queue_.empty() || IsAtQuota(one.subscriber_, idle) ||
        (idle && (CountActive() != 0 || one.client_->second.running != 0)))
      continue;
    if (best == nullptr || rank(&one) < rank(best)) best = &one;
  }
  return best;
}

// A job that has just started has not taken its memory yet, so free memory alone would admit too
// many.
bool Scheduler::HasMemory() {
  const uint64_t available = settings_.available_memory();
  capacity_ = running_.empty() ? available : std::max(capacity_, available);
  return running_.empty() ||
         (available >= expected_bytes_ && (running_.size() + 1) * expected_bytes_ <= capacity_);
}

// Asks the newest idle job to yield, if there is one. Returns when to look again.
Deadline Scheduler::MakeRoom() {
  // A compile that has just started may be about to submit the precompiled header that is being
  // made, which then no longer yields.
  constexpr Millis kGrace(50);
  const Clock::time_point now = Clock::now();
  const auto newest_first = running_ | std::views::reverse;
  if (const auto job = std::ranges::find(newest_first, true, &Job::idle);
      job != newest_first.end()) {
    if (now < last_start_ + kGrace) return last_start_ + kGrace;
    (*job)->yield.request_stop();
  }
  return now + kMemoryRecheck;
}

void Scheduler::Serve(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    Subscription* next = Pick();
    const auto has_changed = [this, seen = changes_] { return changes_ != seen; };
    if (next == nullptr) {
      changed_.wait(lock, stop, has_changed);
    } else if (const auto& after_idle = next->subscriber_.after_idle;
               after_idle && Clock::now() < last_end_ + *after_idle) {
      changed_.wait_until(lock, stop, last_end_ + *after_idle, has_changed);
    } else if (running_.size() < settings_.jobs && !IsAtQuota(next->subscriber_, true) &&
               HasMemory()) {
      Run(*next, lock);
    } else {
      changed_.wait_until(lock, stop, after_idle ? Clock::now() + kMemoryRecheck : MakeRoom(),
                          has_changed);
    }
  }
}

void Scheduler::Run(Subscription& subscription, std::unique_lock<std::mutex>& lock) {
  const std::shared_ptr<Job> job = subscription.queue_.front();
  const auto client = subscription.client_;
  job->started = job->running = true;
  job->resumed = false;
  job->yield = job->idle ? std::stop_source() : std::stop_source(std::nostopstate);
  if (!job->idle) last_start_ = Clock::now();
  subscription.last_served_ = client->second.last_served = ++clock_;
  ++client->second.references;
  ++client->second.running;
  const auto position = running_.insert(running_.end(), job);
  const std::stop_token yield = job->yield.get_token();
  ++changes_;  // Another thread takes over the watch for the next job.
  if (!with_queue_.empty()) changed_.notify_one();
  lock.unlock();

  JobResult result;
  try {
    result = job->work(yield);
  } catch (const std::exception& error) {
    result.outcome.failure = Failure::From(error);
  }

  lock.lock();
  running_.erase(position);
  --client->second.running;
  Release(client);
  if (!job->idle) last_end_ = Clock::now();
  Complete(job, result);
  ++changes_;
  changed_.notify_all();
  lock.unlock();
  result = {};
  lock.lock();
}

void Scheduler::Complete(const std::shared_ptr<Job>& job, JobResult& result) {
  job->running = false;
  room_.notify_all();
  const bool wanted = !job->waiters.empty();
  if (wanted && job->yield.stop_requested()) return Requeue(job);
  if (wanted && result.postponed)
    return job->resumed ? Requeue(job) : void(postponed_.insert(job->key));
  // The estimate rises at once and falls slowly.
  constexpr uint64_t kLeastBytes = 256 << 20;
  expected_bytes_ = std::max({kLeastBytes, result.peak_bytes, expected_bytes_ / 10 * 9});
  if (result.killed)
    expected_bytes_ = std::max(expected_bytes_, capacity_ / std::max<size_t>(running_.size(), 1));
  const bool again = result.killed && wanted && !std::exchange(job->retried, true);
  again ? Requeue(job) : Deliver(job, std::move(result.outcome));
}

void Scheduler::Requeue(const std::shared_ptr<Job>& job) {
  job->started = false;
  for (const auto& [subscription, action] : job->waiters) {
    subscription->queue_.push_front(job);
    with_queue_.emplace(subscription->number_, subscription);
  }
  ++changes_;
  changed_.notify_all();
}

void Scheduler::Deliver(const std::shared_ptr<Job>& job, Outcome outcome) {
  job->started = true;
  const auto shared = std::make_shared<const Outcome>(std::move(outcome));
  for (const auto& [subscription, action] : std::exchange(job->waiters, {})) {
    subscription->answers_.push_back({action, shared});
    --subscription->client_->second.waiting;
    if (subscription->subscriber_.wake) subscription->subscriber_.wake();
  }
  Forget(*job);
}

// The caller holds a reference to `job`.
void Scheduler::Forget(const Job& job) {
  idle_jobs_ -= static_cast<size_t>(job.idle);
  postponed_.erase(job.key);
  jobs_.erase(job.key);
  if (idle_jobs_ == 0 || CountActive() != 0) return;
  ++changes_;
  changed_.notify_one();
}

bool Scheduler::Awaits(const Digest& key) const {
  const std::lock_guard lock(mutex_);
  return jobs_.contains(key);
}

void Scheduler::Resume(const Digest& key, std::optional<Outcome> outcome) {
  const std::lock_guard lock(mutex_);
  const auto found = jobs_.find(key);
  if (found == jobs_.end()) return;
  const std::shared_ptr<Job> job = found->second;
  if (job->running) {
    job->resumed = true;
  } else if (outcome) {
    Deliver(job, std::move(*outcome));
  } else if (postponed_.erase(key) != 0) {
    Requeue(job);
  }
}

void Scheduler::ResumeAll() {
  const std::lock_guard lock(mutex_);
  for (const Digest& key : std::exchange(postponed_, {})) Requeue(jobs_.at(key));
}

size_t Scheduler::AwaitRoom(Millis patience) {
  std::unique_lock lock(mutex_);
  room_.wait_for(lock, patience, [this] { return CountActive() < settings_.jobs; });
  return settings_.jobs - std::min<size_t>(settings_.jobs, CountActive());
}

void Scheduler::Release(std::map<std::string, Client>::iterator client) {
  if (--client->second.references == 0) clients_.erase(client);
}

size_t Scheduler::CountRunning() const { return std::ranges::count(running_, false, &Job::idle); }

uint64_t Scheduler::queued() const {
  const std::lock_guard lock(mutex_);
  return jobs_.size() - idle_jobs_ - CountRunning();
}

uint64_t Scheduler::running() const {
  const std::lock_guard lock(mutex_);
  return CountRunning();
}

}  // namespace archd::impl
