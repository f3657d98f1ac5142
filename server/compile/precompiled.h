// The daemon's precompiled headers: which are made, when, and which are kept. They make a compile
// faster and never change its result.
#pragma once

#include <condition_variable>
#include <deque>
#include <thread>
#include <unordered_map>

#include "common/base/clock.h"
#include "server/compile/precompiled_header.h"

namespace archd::impl {

// Thread-safe.
class PrecompiledHeaders {
 public:
  PrecompiledHeaders(std::string scratch_folder, uint64_t most_bytes);

  // One compile's dealings with them. The task and the text must outlive it.
  class Visit {
   public:
    Visit(PrecompiledHeaders& headers, const Task& task, const std::string& text);
    Visit(const Visit&) = delete;
    ~Visit();

    struct Choice {
      const Prefix* prefix = nullptr;
      std::shared_ptr<const PrecompiledHeader> header;  // Null if there is none.
    };
    // The header of the longest prefix that has one. Orders those that earlier compiles lacked too,
    // and waits for one that is nearly made.
    Choice Find();
    // Find no longer gives that header for this source; or for any.
    void Refuse(const Choice& choice);
    void Discard(const Choice& choice);
    // Orders what would have made this compile faster, in case the source comes again.
    // `plain_time` counts if no header was used.
    void Succeeded(const Choice& used, Millis plain_time);

   private:
    Choice Match();
    Digest RefusalKey(const Prefix& prefix) const;
    bool Order(const Prefix& prefix);

    PrecompiledHeaders& owner_;
    const Task& task_;
    const std::string& text_;
    const std::vector<Prefix> prefixes_;
    const Digest files_;
    bool may_order_ = true;
  };

  // Drops those of a namespace, or all if `space` is empty; also the ones being made.
  void Clear(const std::string& space);

  uint64_t bytes() const;
  uint64_t pending() const;

 private:
  struct Entry {
    std::shared_ptr<const PrecompiledHeader> header;
    uint64_t last_use = 0;
    std::set<Digest> refused;
  };
  struct Family {
    std::string space;
    bool cleared = false;  // While its header was being made.
    std::vector<Entry> entries;
    MacroNames pinned;    // Headers depend on their values.
    Digest need;          // The options and files of the last task that found no header,
    unsigned misses = 0;  // and how many in a row had them.
    Digest hopeless;      // Those of one whose build failed.
    bool has_built = false;
    bool ordered = false;
    std::optional<Clock::time_point> build_start;
    std::optional<Deadline> end_of_waiting;
    Millis plain_time{};  // Of a compile with no header.
  };
  struct Order {
    Prefix prefix;
    Task task;
    std::string text;
    Digest need;
  };
  // Each has a thread, so that a build at idle priority holds up none that jobs need.
  struct Lane {
    bool idle;
    size_t most_orders;
    std::deque<Order> orders;  // Oldest first.
  };

  static MacroNames Deferred(const Family& family, const Task& task);
  void Enqueue(Lane& lane, Order order);
  void Work(Lane& lane, const std::stop_token& stop);
  void Evict();

  const std::string scratch_folder_;
  const uint64_t most_bytes_;
  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  std::unordered_map<Digest, Family> families_;
  Lane urgent_{false, 8};
  Lane idle_{true, 3};  // More would push out the headers that are in use.
  uint64_t visits_ = 0;
  uint64_t clock_ = 0;
  std::array<std::jthread, 2> builders_;
};

}  // namespace archd::impl
