// Runs tasks on a fixed number of threads, in the order in which they came.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <thread>
#include <vector>

namespace archd::impl {

// Declare it last. Tasks that have not started when it is destroyed are dropped.
class Pool {
 public:
  explicit Pool(size_t threads) {
    while (threads_.size() < threads)
      threads_.emplace_back([this](const std::stop_token& stop) { Serve(stop); });
  }
  ~Pool() {
    for (std::jthread& thread : threads_) thread.request_stop();
  }

  // The future has the task's result or its exception.
  template <class Task>
  auto Post(Task task) {
    auto packaged = std::make_shared<std::packaged_task<decltype(task())()>>(std::move(task));
    const std::lock_guard lock(mutex_);
    tasks_.emplace_back([packaged] { (*packaged)(); });
    posted_.notify_one();
    return packaged->get_future().share();
  }

 private:
  void Serve(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (posted_.wait(lock, stop, [this] { return !tasks_.empty(); }) && !stop.stop_requested()) {
      const std::function<void()> task = std::move(tasks_.front());
      tasks_.pop_front();
      lock.unlock();
      task();
      lock.lock();
    }
  }

  std::mutex mutex_;
  std::condition_variable_any posted_;
  std::deque<std::function<void()>> tasks_;
  std::vector<std::jthread> threads_;
};

}  // namespace archd::impl
