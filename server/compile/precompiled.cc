#include "server/compile/precompiled.h"

#include "common/base/log.h"

namespace archd::impl {
namespace {

using enum Prefix::Kind;

constexpr size_t kMostFamilies = 16384;
constexpr Millis kQuiet(30);  // With no compile for so long, a batch is over.

}  // namespace

PrecompiledHeaders::PrecompiledHeaders(std::string scratch_folder, uint64_t most_bytes)
    : scratch_folder_(std::move(scratch_folder)),
      most_bytes_(most_bytes),
      builders_{std::jthread([this](const std::stop_token& stop) { Work(urgent_, stop); }),
                std::jthread([this](const std::stop_token& stop) { Work(idle_, stop); })} {}

PrecompiledHeaders::Visit::Visit(PrecompiledHeaders& headers, const Task& task,
                                 const std::string& text)
    : owner_(headers),
      task_(task),
      text_(text),
      prefixes_(headers.most_bytes_ == 0 ? std::vector<Prefix>() : Prefix::AllOf(task, text)),
      files_(FileSetDigest(*task.files)) {
  const std::lock_guard lock(owner_.mutex_);
  ++owner_.visits_;
  if (owner_.families_.size() > kMostFamilies) {
    std::erase_if(owner_.families_, [](const auto& entry) {
      return entry.second.entries.empty() && !entry.second.ordered;
    });
  }
}

PrecompiledHeaders::Visit::~Visit() {
  const std::lock_guard lock(owner_.mutex_);
  if (--owner_.visits_ == 0 && !owner_.idle_.orders.empty()) owner_.changed_.notify_all();
}

PrecompiledHeaders::Visit::Choice PrecompiledHeaders::Visit::Match() {
  for (const Prefix& prefix : prefixes_) {
    for (Entry& entry : owner_.families_[prefix.family].entries) {
      if (!entry.header->Suits(task_)) continue;
      if (entry.refused.contains(RefusalKey(prefix))) return {&prefix, nullptr};
      entry.last_use = ++owner_.clock_;
      return {&prefix, entry.header};
    }
  }
  return {};
}

PrecompiledHeaders::Visit::Choice PrecompiledHeaders::Visit::Find() {
  std::unique_lock lock(owner_.mutex_);
  Choice choice = Match();
  const Prefix* coming = nullptr;
  for (const Prefix& prefix : prefixes_) {
    if (&prefix == choice.prefix || coming != nullptr || !may_order_) break;
    if (Order(prefix)) coming = &prefix;
  }
  may_order_ = false;
  if (choice.header || coming == nullptr) return choice;

  // A header takes a little longer than a plain compile. Past half of that, waiting is the quicker
  // way, and leaves it the cores.
  Family& family = owner_.families_[coming->family];
  const Millis plain = family.plain_time;
  if (!family.build_start || plain == Millis(0) || Clock::now() < *family.build_start + plain / 2)
    return choice;
  if (!family.end_of_waiting) family.end_of_waiting = Clock::now() + 2 * plain;
  owner_.changed_.wait_until(lock, Deadline(*family.end_of_waiting),
                             [&] { return !owner_.families_[coming->family].ordered; });
  return Match();
}

// Counts a miss, and orders the header from the second in a row: a file or a macro may change with
// every request. True if one is on its way.
bool PrecompiledHeaders::Visit::Order(const Prefix& prefix) {
  Family& family = owner_.families_[prefix.family];
  // Only a build shows which files a shorter prefix reads. If its header went stale, they count.
  const bool files_count = prefix.kind != kSomeIncludes || family.has_built;
  const Digest need =
      KeyBuilder("need")
          .Add("files", files_count ? files_ : Digest())
          .AddEach("option", DeferredOptions(task_.action.options, Deferred(family, task_)))
          .Finish();
  family.misses = std::exchange(family.need, need) == need ? family.misses + 1 : 1;
  if (family.misses < 2 || family.hopeless == need) return false;

  const bool urgent = prefix.kind == kAllIncludes || family.misses >= 3;
  if (urgent && std::erase_if(owner_.idle_.orders, [&](const auto& order) {
                  return order.prefix.family == prefix.family;
                }) != 0) {
    family.ordered = false;
  }
  if (!family.ordered)
    owner_.Enqueue(urgent ? owner_.urgent_ : owner_.idle_,
                   {prefix, task_, text_.substr(0, prefix.size), need});
  return true;
}

void PrecompiledHeaders::Visit::Succeeded(const Choice& used, Millis plain_time) {
  const std::lock_guard lock(owner_.mutex_);
  for (const Prefix& prefix : prefixes_) {
    if (used.header && used.prefix == &prefix) break;
    Family& family = owner_.families_[prefix.family];
    if (!used.header) family.plain_time = plain_time;
    if (prefix.kind == kAllIncludes && !family.has_built && !family.ordered &&
        family.hopeless != family.need) {
      owner_.Enqueue(owner_.idle_, {prefix, task_, text_.substr(0, prefix.size), family.need});
    }
  }
}

// What follows the prefix is to blame: the other includes, or else the text.
Digest PrecompiledHeaders::Visit::RefusalKey(const Prefix& prefix) const {
  return prefix.kind == kSomeIncludes
             ? std::ranges::find(prefixes_, kAllIncludes, &Prefix::kind)->family
             : task_.action.main;
}

void PrecompiledHeaders::Visit::Refuse(const Choice& choice) {
  const std::lock_guard lock(owner_.mutex_);
  for (Entry& entry : owner_.families_[choice.prefix->family].entries) {
    if (entry.header == choice.header) entry.refused.insert(RefusalKey(*choice.prefix));
  }
}

void PrecompiledHeaders::Visit::Discard(const Choice& choice) {
  const std::lock_guard lock(owner_.mutex_);
  Family& family = owner_.families_[choice.prefix->family];
  std::erase_if(family.entries, [&](const Entry& entry) { return entry.header == choice.header; });
  family.misses = 0;
}

MacroNames PrecompiledHeaders::Deferred(const Family& family, const Task& task) {
  MacroNames names = LateMacros(task);
  std::erase_if(names, [&](const std::string& name) { return family.pinned.contains(name); });
  return names;
}

void PrecompiledHeaders::Enqueue(Lane& lane, Order order) {
  Family& family = families_[order.prefix.family];
  family.space = order.task.space;
  family.ordered = true;
  lane.orders.push_back(std::move(order));
  if (lane.orders.size() > lane.most_orders) {
    families_[lane.orders.front().prefix.family].ordered = false;
    lane.orders.pop_front();
  }
  changed_.notify_all();
}

void PrecompiledHeaders::Work(Lane& lane, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  const auto due = [&] { return !lane.orders.empty() && (!lane.idle || visits_ == 0); };
  while (changed_.wait(lock, stop, due) && !stop.stop_requested()) {
    if (lane.idle && changed_.wait_for(lock, kQuiet, std::not_fn(due))) continue;
    const Order order = std::move(lane.orders.front());
    lane.orders.pop_front();
    Family& family = families_[order.prefix.family];  // It stays while it is ordered.
    const MacroNames deferred = Deferred(family, order.task);
    family.build_start = Clock::now();
    lock.unlock();
    std::shared_ptr<const PrecompiledHeader> header;
    try {
      header = PrecompiledHeader::Build(order.prefix, order.task, order.text, deferred, lane.idle,
                                        scratch_folder_);
    } catch (const std::exception& error) {
      Log(Level::kDebug, "no precompiled header", {{"reason", error.what()}});
    }
    lock.lock();
    if (std::exchange(family.cleared, false)) {
      family.misses = 0;
    } else if (header && header->bytes <= most_bytes_) {  // A larger one would push out all others.
      std::ranges::set_difference(deferred, header->deferred,
                                  std::inserter(family.pinned, family.pinned.end()));
      family.entries.push_back({header, ++clock_});
      family.has_built = true;
      Evict();
    } else {
      family.hopeless = order.need;
    }
    family.ordered = false;
    family.build_start = family.end_of_waiting = std::nullopt;
    changed_.notify_all();
  }
}

void PrecompiledHeaders::Evict() {
  while (true) {
    uint64_t total = 0;
    std::vector<Entry>* home = nullptr;
    std::vector<Entry>::iterator oldest;
    for (auto& [key, family] : families_) {
      for (auto entry = family.entries.begin(); entry != family.entries.end(); ++entry) {
        total += entry->header->bytes;
        if (home != nullptr && entry->last_use >= oldest->last_use) continue;
        home = &family.entries;
        oldest = entry;
      }
    }
    if (home == nullptr || total <= most_bytes_) return;
    home->erase(oldest);
  }
}

void PrecompiledHeaders::Clear(const std::string& space) {
  const std::lock_guard lock(mutex_);
  const auto covers = [&](const std::string& other) { return space.empty() || other == space; };
  for (Lane* lane : {&urgent_, &idle_})
    std::erase_if(lane->orders, [&](const Order& order) { return covers(order.task.space); });
  for (auto& [key, family] : families_) {
    if (!covers(family.space)) continue;
    family.entries.clear();
    family.cleared = family.build_start.has_value();
  }
  std::erase_if(families_, [&](const auto& entry) {
    return covers(entry.second.space) && !entry.second.cleared;
  });
  changed_.notify_all();
}

uint64_t PrecompiledHeaders::bytes() const {
  const std::lock_guard lock(mutex_);
  uint64_t total = 0;
  for (const auto& [key, family] : families_) {
    for (const Entry& entry : family.entries) total += entry.header->bytes;
  }
  return total;
}

uint64_t PrecompiledHeaders::pending() const {
  const std::lock_guard lock(mutex_);
  return std::ranges::count_if(families_, [](const auto& entry) { return entry.second.ordered; });
}

}  // namespace archd::impl
