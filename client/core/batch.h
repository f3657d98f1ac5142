// Requests on their way to images.
#pragma once

#include <condition_variable>
#include <thread>

#include "client/core/resolution.h"

namespace archd::impl {

// Thread-safe. A few requests that the local cache holds are ready when the constructor returns.
// Anything more is done by a thread, which the destructor cancels.
class Batch {
 public:
  struct Options {
    bool cache_only = false;
    std::optional<Millis> timeout;  // Default: the configuration's.
  };

  Batch(std::shared_ptr<const Config> config, std::vector<Request> requests,
        const Options& options);
  Batch(const Batch&) = delete;
  ~Batch();

  size_t size() const { return answers_.size(); }
  // Waits at most `patience`, and says whether Get would now return at once.
  bool Ready(size_t index, Millis patience = {}) const;
  size_t CountReady() const;
  // The request that is number `place` to finish; empty if none is after `patience`.
  std::optional<size_t> Finished(size_t place, Millis patience) const;
  // Waits, and throws the request's own error.
  std::shared_ptr<const Image> Get(size_t index) const;

 private:
  void CheckUse(size_t index) const;
  void Store(size_t index, Resolution::Answer answer);

  const std::shared_ptr<const Config> config_;
  mutable std::mutex mutex_;
  mutable std::condition_variable delivered_;
  std::vector<std::optional<Resolution::Answer>> answers_;
  std::vector<size_t> finished_;
  Resolution resolution_;
  const pid_t process_;
  std::unique_ptr<std::thread> thread_;
};

}  // namespace archd::impl
