#include "server/compile/pch_policy.h"

#include "common/base/attempt.h"

namespace archd::impl {
namespace {

using enum Prefix::Kind;

constexpr size_t kMaxFamilies = 16384;
constexpr size_t kMaxUrgentJobs = 8;
constexpr size_t kMaxIdleJobs = 4;  // More would push out the headers that are in use.
constexpr Millis kQuiet(30);        // With no compile for so long, a batch is over.

}  // namespace

PchPolicy::PchPolicy(std::string scratch_folder, uint64_t max_bytes, Scheduler& scheduler,
                     const JobQuota& quota)
    : scratch_folder_(std::move(scratch_folder)),
      cache_(max_bytes),
      urgent_jobs_(scheduler, quota, {"(precompile)", kMaxUrgentJobs}),
      idle_jobs_(scheduler, quota, {"(precompile ahead)", kMaxIdleJobs, kQuiet}) {}

MacroNames PchPolicy::LateBound(const Family& family, const Task& task) {
  MacroNames names = LateMacros(task);
  std::erase_if(names, [&](const std::string& name) { return family.pinned.contains(name); });
  return names;
}

// The job's key is the family, so an urgent order joins one that has started in idle time.
void PchPolicy::Submit(Order order, bool urgent) {
  const Digest key = order.prefix.family;
  const std::string name_space = order.task.name_space;
  if (urgent) idle_jobs_.Cancel(key);
  (urgent ? urgent_jobs_ : idle_jobs_)
      .Add(name_space, key, [this, order = std::move(order)](const std::stop_token& yield) {
        return Build(order, yield);
      });
}

JobResult PchPolicy::Build(const Order& order, const std::stop_token& yield) {
  Task task = order.task;
  task.stop = yield;
  std::unique_lock lock(mutex_);
  Family& family = families_[order.prefix.family];  // It stays while it has a build_start.
  family.name_space = task.name_space;
  family.build_start = Clock::now();
  const MacroNames late_bound = LateBound(family, task);
  lock.unlock();
  const auto header = Attempt("precompile a header", [&] {
    return PrecompiledHeader::Build(order.prefix, task, order.text, late_bound,
                                    yield.stop_possible(), scratch_folder_);
  });
  lock.lock();
  if (std::exchange(family.cleared, false)) {
    family.misses = 0;
  } else if (yield.stop_requested()) {  // The scheduler runs it again.
  } else if (header && cache_.Add(order.prefix.family, {task.name_space, *header})) {
    std::ranges::set_difference(late_bound, (*header)->late_bound,
                                std::inserter(family.pinned, family.pinned.end()));
    family.has_built = true;
  } else {
    family.failed_need = order.need;
  }
  family.build_start = family.end_of_waiting = std::nullopt;
  build_ended_.notify_all();
  return {.peak_bytes = header ? (*header)->peak_bytes : 0};
}

void PchPolicy::Clear(const std::string& name_space) {
  const std::lock_guard lock(mutex_);
  const auto covers = [&](const std::string& other) {
    return name_space.empty() || other == name_space;
  };
  urgent_jobs_.Drop(name_space);
  idle_jobs_.Drop(name_space);
  cache_.Remove([&](const PchCache::Entry& entry) { return covers(entry.name_space); });
  for (auto& [key, family] : families_) {
    if (covers(family.name_space)) family.cleared = family.build_start.has_value();
  }
  std::erase_if(families_, [&](const auto& entry) {
    return covers(entry.second.name_space) && !entry.second.cleared;
  });
}

uint64_t PchPolicy::bytes() const {
  const std::lock_guard lock(mutex_);
  return cache_.bytes();
}

uint64_t PchPolicy::pending() {
  const std::lock_guard lock(mutex_);
  std::set<Digest> keys;
  for (BackgroundJobs* jobs : {&urgent_jobs_, &idle_jobs_})
    std::ranges::copy(jobs->Keys(), std::inserter(keys, keys.end()));
  for (const auto& [key, family] : families_) {
    if (family.build_start) keys.insert(key);
  }
  return keys.size();
}

PchSession::PchSession(PchPolicy& policy, const Task& task, const std::string& text)
    : policy_(policy),
      task_(task),
      text_(text),
      prefixes_(policy.cache_.max_bytes() == 0 ? std::vector<Prefix>()
                                               : Prefix::AllOf(task, text)) {
  const std::lock_guard lock(policy_.mutex_);
  if (policy_.families_.size() > kMaxFamilies)
    std::erase_if(policy_.families_, [](const auto& entry) { return !entry.second.build_start; });
}

PchSession::Choice PchSession::Match() {
  for (const Prefix& prefix : prefixes_) {
    if (const PchCache::Entry* entry = policy_.cache_.Find(prefix.family, task_))
      return {&prefix, entry->refused.contains(RefusalKey(prefix)) ? nullptr : entry->header};
  }
  return {};
}

PchSession::Choice PchSession::Find() {
  std::unique_lock lock(policy_.mutex_);
  Choice choice = Match();
  const Prefix* coming = nullptr;
  for (const Prefix& prefix : prefixes_) {
    if (&prefix == choice.prefix || coming != nullptr || !may_order_) break;
    if (CountMiss(prefix)) coming = &prefix;
  }
  may_order_ = false;
  if (choice.header || coming == nullptr) return choice;

  // A header takes a little longer than a plain compile. Past half of that, waiting is the quicker
  // way, and leaves it the cores.
  PchPolicy::Family& family = policy_.families_[coming->family];
  const Millis plain = family.plain_time;
  if (!family.build_start || plain == Millis(0) || Clock::now() < *family.build_start + plain / 2)
    return choice;
  if (!family.end_of_waiting) family.end_of_waiting = Clock::now() + 2 * plain;
  policy_.build_ended_.wait_until(lock, Deadline(*family.end_of_waiting),
                                  [&] { return !policy_.families_[coming->family].build_start; });
  return Match();
}

// Orders the header from the second miss in a row: a file or a macro may change with every request.
// True if one is on its way.
bool PchSession::CountMiss(const Prefix& prefix) {
  PchPolicy::Family& family = policy_.families_[prefix.family];
  family.name_space = task_.name_space;
  // Only a build shows which files a shorter prefix reads. If its header went stale, they count.
  const bool files_count = prefix.kind != kSomeIncludes || family.has_built;
  const Digest need = KeyBuilder("need")
                          .Add("files", files_count ? task_.file_set : Digest())
                          .AddEach("option", WithoutLateValues(task_.action.options,
                                                               PchPolicy::LateBound(family, task_)))
                          .Finish();
  family.misses = std::exchange(family.need, need) == need ? family.misses + 1 : 1;
  if (family.misses < 2 || family.failed_need == need) return false;
  Order(prefix, need, prefix.kind == kAllIncludes || family.misses >= 3);
  return true;
}

void PchSession::Order(const Prefix& prefix, const Digest& need, bool urgent) {
  policy_.Submit({prefix, task_, text_.substr(0, prefix.size), need}, urgent);
}

void PchSession::Succeeded(const Choice& used, Millis plain_time) {
  const std::lock_guard lock(policy_.mutex_);
  for (const Prefix& prefix : prefixes_) {
    if (used.header && used.prefix == &prefix) break;
    PchPolicy::Family& family = policy_.families_[prefix.family];
    if (!used.header) family.plain_time = plain_time;
    if (prefix.kind == kAllIncludes && !family.has_built && family.failed_need != family.need)
      Order(prefix, family.need, false);
  }
}

// A header is refused for what follows its prefix: the remaining includes, or else the main file.
Digest PchSession::RefusalKey(const Prefix& prefix) const {
  return prefix.kind == kSomeIncludes
             ? std::ranges::find(prefixes_, kAllIncludes, &Prefix::kind)->family
             : task_.action.main;
}

void PchSession::Refuse(const Choice& choice) {
  const std::lock_guard lock(policy_.mutex_);
  if (PchCache::Entry* entry = policy_.cache_.Find(choice.prefix->family, task_))
    entry->refused.insert(RefusalKey(*choice.prefix));
}

void PchSession::Discard(const Choice& choice) {
  const std::lock_guard lock(policy_.mutex_);
  policy_.cache_.Remove([&](const PchCache::Entry& one) { return one.header == choice.header; });
  policy_.families_[choice.prefix->family].misses = 0;
}

}  // namespace archd::impl
