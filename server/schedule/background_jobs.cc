#include "server/schedule/background_jobs.h"

#include <algorithm>

namespace archd::impl {

void BackgroundJobs::DropFinished() {
  std::erase_if(entries_,
                [](const Entry& entry) { return !entry.subscription->TakeAnswers().empty(); });
}

void BackgroundJobs::Add(const std::string& name_space, const Digest& key, Scheduler::Work work) {
  const Scheduler::Subscriber subscriber{settings_.name, name_space, quota_(name_space), nullptr,
                                         settings_.after_idle};
  const std::lock_guard lock(mutex_);
  DropFinished();
  if (std::ranges::contains(entries_, key, &Entry::key)) return;
  if (entries_.size() == settings_.capacity) entries_.pop_front();
  entries_.push_back(
      {name_space, key, std::make_unique<Scheduler::Subscription>(scheduler_, subscriber)});
  entries_.back().subscription->Submit(0, key, std::move(work));
}

void BackgroundJobs::Cancel(const Digest& key) {
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_, [&](const Entry& entry) { return entry.key == key; });
}

void BackgroundJobs::Drop(const std::string& name_space) {
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_, [&](const Entry& entry) {
    return name_space.empty() || entry.name_space == name_space;
  });
}

std::vector<Digest> BackgroundJobs::Keys() {
  const std::lock_guard lock(mutex_);
  DropFinished();
  std::vector<Digest> keys;
  for (const Entry& entry : entries_) keys.push_back(entry.key);
  return keys;
}

}  // namespace archd::impl
