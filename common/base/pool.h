// Runs tasks on a bounded number of threads, in the order in which they came.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <thread>
#include <utility>
#include <vector>

namespace archd::impl {

// Tells whoever waits, without holding a thread, to look again. It may be called from any thread,
// more often than needed, and after the wait is over. It never blocks.
using Wake = std::function<void()>;

template <class T>
bool IsReady(const std::shared_future<T>& future) {
  return future.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

// Declare it last. Tasks that have not started when it is destroyed are dropped.
class Pool {
 public:
  // Threads start when they are first needed.
  explicit Pool(size_t max_threads) : max_threads_(max_threads) {}
  ~Pool() {
    std::unique_lock lock(mutex_);
    max_threads_ = 0;  // A running task may still post another.
    lock.unlock();
    for (std::jthread& thread : threads_) thread.request_stop();
  }

  // The future has the task's result or its exception. `done` is called once it has.
  template <class Task>
  auto Post(Task task, Wake done = nullptr) {
    std::packaged_task<decltype(task())()> packaged(std::move(task));
    auto future = packaged.get_future().share();
    const std::lock_guard lock(mutex_);
    tasks_.emplace_back([packaged = std::move(packaged), done = std::move(done)]() mutable {
      std::exchange(packaged, {})();
      if (done) done();
    });
    if (tasks_.size() + busy_ > threads_.size() && threads_.size() < max_threads_)
      threads_.emplace_back([this](const std::stop_token& stop) { Serve(stop); });
    posted_.notify_one();
    return future;
  }

 private:
  void Serve(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (posted_.wait(lock, stop, [this] { return !tasks_.empty(); }) && !stop.stop_requested()) {
      std::move_only_function<void()> task = std::move(tasks_.front());
      tasks_.pop_front();
      ++busy_;
      lock.unlock();
      std::exchange(task, nullptr)();
      lock.lock();
      --busy_;
    }
  }

  std::mutex mutex_;
  std::condition_variable_any posted_;
  std::deque<std::move_only_function<void()>> tasks_;
  size_t max_threads_;
  size_t busy_ = 0;
  std::vector<std::jthread> threads_;
};

}  // namespace archd::impl
