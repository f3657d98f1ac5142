#include "server/schedule/scheduler.h"

namespace archd::impl {

Scheduler::Scheduler(Settings settings) : settings_(std::move(settings)) {
  for (unsigned i = 0; i < settings_.jobs; ++i) {
    threads_.emplace_back([this](const std::stop_token& stop) { Serve(stop); });
  }
}

Scheduler::Call::Call(Scheduler& scheduler, const std::string& client, std::string space,
                      unsigned most_jobs)
    : scheduler_(scheduler), space_(std::move(space)), most_jobs_(most_jobs) {
  const std::lock_guard lock(scheduler_.mutex_);
  client_ = scheduler_.clients_.try_emplace(client).first;
  ++client_->second.references;
  scheduler_.calls_.push_back(this);
}

Scheduler::Call::~Call() {
  const std::lock_guard lock(scheduler_.mutex_);
  for (const std::shared_ptr<Job>& job : jobs_) {
    const size_t left =
        std::erase_if(job->waiters, [this](const auto& waiter) { return waiter.first == this; });
    client_->second.waiting -= left;
    if (left > 0 && job->waiters.empty() && !job->running) {
      scheduler_.jobs_.erase(job->key);
      scheduler_.postponed_.erase(job->key);
    }
  }
  scheduler_.calls_.remove(this);
  scheduler_.Release(client_);
}

void Scheduler::Call::Submit(uint32_t action, const Digest& key, Work work) {
  const std::lock_guard lock(scheduler_.mutex_);
  const size_t limit = scheduler_.settings_.queue_length;
  if (client_->second.waiting >= limit && !scheduler_.jobs_.contains(key)) {
    ready_.push_back(
        {.action = action,
         .failure = {
             Code::kLimit,
             Format("this client has {} jobs waiting, which is the limit on queue length (--queue)",
                    limit)}});
    return;
  }
  std::shared_ptr<Job>& job = scheduler_.jobs_[key];
  if (!job) job = std::make_shared<Job>(Job{key, std::move(work)});
  job->waiters.emplace_back(this, action);
  ++client_->second.waiting;
  jobs_.push_back(job);
  queue_.push_back(job);
  scheduler_.changed_.notify_one();
}

std::vector<Outcome> Scheduler::Call::Wait(Millis patience) {
  std::unique_lock lock(scheduler_.mutex_);
  answered_.wait_for(lock, patience, [this] { return !ready_.empty(); });
  return std::exchange(ready_, {});
}

// The client with the fewest running jobs goes first, then whoever has waited longest for a turn.
Scheduler::Call* Scheduler::Pick() {
  const auto rank = [](const Call* call) {
    const Client& client = call->client_->second;
    return std::tie(client.running, client.last_served, call->last_served_);
  };
  Call* best = nullptr;
  for (Call* call : calls_) {
    while (!call->queue_.empty() && call->queue_.front()->started) call->queue_.pop_front();
    if (call->queue_.empty() ||
        (call->most_jobs_ != 0 && running_by_space_[call->space_] >= call->most_jobs_))
      continue;
    if (best == nullptr || rank(call) < rank(best)) best = call;
  }
  return best;
}

// A job that has just started has not taken its memory yet, so free memory alone would admit too
// many.
bool Scheduler::HasMemory() {
  const uint64_t available = settings_.available_memory();
  capacity_ = running_ == 0 ? available : std::max(capacity_, available);
  return running_ == 0 ||
         (available >= expected_bytes_ && (running_ + 1) * expected_bytes_ <= capacity_);
}

void Scheduler::Serve(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  Call* call = nullptr;
  while (changed_.wait(lock, stop, [&] { return (call = Pick()) != nullptr; }) &&
         !stop.stop_requested()) {
    if (!HasMemory()) {
      changed_.wait_for(lock, Millis(200));
      continue;
    }
    const std::shared_ptr<Job> job = call->queue_.front();
    const auto client = call->client_;
    unsigned& running_in_space = running_by_space_[call->space_];
    job->started = job->running = true;
    job->resumed = false;
    call->last_served_ = client->second.last_served = ++clock_;
    ++client->second.references;
    for (unsigned* count : {&running_, &running_in_space, &client->second.running}) ++*count;
    lock.unlock();

    Finish finish;
    try {
      finish = job->work();
    } catch (const std::exception& error) {
      finish.outcome.failure = Failure::From(error);
    }

    lock.lock();
    for (unsigned* count : {&running_, &running_in_space, &client->second.running}) --*count;
    Release(client);
    Complete(job, finish);
    changed_.notify_all();
    lock.unlock();
    finish = {};
    lock.lock();
  }
}

void Scheduler::Complete(const std::shared_ptr<Job>& job, Finish& finish) {
  job->running = false;
  room_.notify_all();
  if (finish.postponed && !job->waiters.empty()) {
    return job->resumed ? Requeue(job) : void(postponed_.insert(job->key));
  }
  // Rises at once and falls slowly.
  constexpr uint64_t kLeastBytes = 256 << 20;
  expected_bytes_ = std::max({kLeastBytes, finish.peak_bytes, expected_bytes_ / 10 * 9});
  if (finish.killed)
    expected_bytes_ = std::max(expected_bytes_, capacity_ / std::max(running_, 1U));
  const bool again = finish.killed && !job->waiters.empty() && !std::exchange(job->retried, true);
  again ? Requeue(job) : Answer(job, finish.outcome);
}

void Scheduler::Requeue(const std::shared_ptr<Job>& job) {
  job->started = false;
  for (const auto& [call, action] : job->waiters) call->queue_.push_front(job);
  changed_.notify_all();
}

void Scheduler::Answer(const std::shared_ptr<Job>& job, const Outcome& outcome) {
  job->started = true;
  for (const auto& [call, action] : std::exchange(job->waiters, {})) {
    call->ready_.push_back(outcome);
    call->ready_.back().action = action;
    --call->client_->second.waiting;
    call->answered_.notify_one();
  }
  jobs_.erase(job->key);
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
  const bool postponed = postponed_.erase(key) != 0;
  if (job->running) {
    job->resumed = true;
  } else if (outcome) {
    Answer(job, *outcome);
  } else if (postponed) {
    Requeue(job);
  }
}

void Scheduler::ResumeAll() {
  const std::lock_guard lock(mutex_);
  for (const Digest& key : std::exchange(postponed_, {})) Requeue(jobs_.at(key));
}

size_t Scheduler::AwaitRoom(Millis patience) {
  const auto room = [this] {
    return settings_.jobs - std::min<size_t>(settings_.jobs, jobs_.size() - postponed_.size());
  };
  std::unique_lock lock(mutex_);
  room_.wait_for(lock, patience, [&] { return room() > 0; });
  return room();
}

void Scheduler::Release(std::map<std::string, Client>::iterator client) {
  if (--client->second.references == 0) clients_.erase(client);
}

uint64_t Scheduler::queued() const {
  const std::lock_guard lock(mutex_);
  return jobs_.size() - running_;
}

uint64_t Scheduler::running() const {
  const std::lock_guard lock(mutex_);
  return running_;
}

}  // namespace archd::impl
