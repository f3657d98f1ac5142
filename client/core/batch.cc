#include "client/core/batch.h"

#include <unistd.h>

namespace archd::impl {
namespace {

constexpr size_t kLargeBatch = 16;  // Below this, a thread costs more than it saves.

}  // namespace

Batch::Batch(std::shared_ptr<const Config> config, std::vector<Request> requests,
             const Options& options)
    : config_(std::move(config)),
      answers_(requests.size()),
      resolution_(
          *config_, std::move(requests),
          [this](size_t index, Resolution::Answer answer) { Store(index, std::move(answer)); }),
      process_(getpid()) {
  const Deadline deadline = Clock::now() + options.timeout.value_or(config_->timeout);
  // In a large batch, the caller can load one image while the next is being found.
  const bool overlap = size() >= kLargeBatch;
  if (!overlap && resolution_.ResolveLocally(options.cache_only)) return;
  thread_ =
      std::make_unique<std::thread>([this, deadline, overlap, cache_only = options.cache_only] {
        if (!overlap || !resolution_.ResolveLocally(cache_only))
          resolution_.ResolveRemotely(deadline);
      });
}

Batch::~Batch() {
  if (!thread_) return;
  if (getpid() != process_) {
    std::ignore = thread_.release();  // The thread stayed in the parent.
    return;
  }
  resolution_.Cancel();
  thread_->join();
}

void Batch::Store(size_t index, Resolution::Answer answer) {
  {
    const std::lock_guard lock(mutex_);
    answers_[index] = std::move(answer);
    finished_.push_back(index);
  }
  delivered_.notify_all();
}

void Batch::CheckUse(size_t index) const {
  if (index >= size())
    Fail(Code::kInvalid, "the batch has {} requests, and no number {}", size(), index);
  if (thread_ && getpid() != process_) {
    Fail(Code::kInvalid, "this batch was started before a fork; start another in the child");
  }
}

std::optional<size_t> Batch::Finished(size_t place, Millis patience) const {
  CheckUse(place);
  std::unique_lock lock(mutex_);
  if (!delivered_.wait_for(lock, patience, [&] { return place < finished_.size(); })) return {};
  return finished_[place];
}

bool Batch::Ready(size_t index, Millis patience) const {
  CheckUse(index);
  std::unique_lock lock(mutex_);
  const auto ready = [&] { return answers_[index].has_value(); };
  return patience == Millis(0) ? ready() : delivered_.wait_for(lock, patience, ready);
}

size_t Batch::CountReady() const {
  const std::lock_guard lock(mutex_);
  return finished_.size();
}

std::shared_ptr<const Image> Batch::Get(size_t index) const {
  while (!Ready(index, Seconds(60))) {
  }
  if (const Error* error = std::get_if<Error>(&*answers_[index]))
    throw Error(error->code(), error->what());
  return std::get<std::shared_ptr<const Image>>(*answers_[index]);
}

}  // namespace archd::impl
