// The daemon's precompiled headers. They make a compile faster and never change its result.
#pragma once

#include <condition_variable>
#include <deque>
#include <thread>
#include <unordered_map>

#include "server/compile/prefix.h"
#include "server/compile/task.h"

namespace archd::impl {

// One file, deleted with the last reference.
struct PrecompiledHeader {
  ~PrecompiledHeader();

  // NVRTC does not notice an edited header, so this does: every file of the client's that the
  // header read is unchanged, and none that it missed has appeared.
  bool Suits(const FileSet& files) const;
  // NVRTC remembers #pragma once across a precompiled header by spelling alone. True if a compile
  // that used this header read one of its files under another name, and so perhaps twice.
  bool WasReadAgain(const JobFolder& folder, const std::vector<Lookup>& later) const;

  std::string path;
  uint64_t bytes = 0;
  MacroNames deferred;
  Strings options;  // With the deferred values taken out.
  std::vector<Lookup> lookups;
  std::string log;
  std::vector<File> read;
  Strings absent;  // Logical and normal.
};

// Thread-safe.
class PrecompiledHeaders {
 public:
  PrecompiledHeaders(std::string scratch_folder, uint64_t most_bytes);

  // What sources must share to share a header: namespace, fork server, target, leading
  // directives, and options but for the values of macros.
  struct Prefix {
    Digest family;
    size_t size = 0;
  };
  // Empty if this task cannot use a precompiled header.
  std::optional<Prefix> PrefixOf(const Task& task, std::string_view text) const;

  // Null if there is none. A family's second miss starts a build.
  std::shared_ptr<const PrecompiledHeader> Find(const Prefix& prefix, const Task& task,
                                                const std::string& text);
  // After a plain compile: builds a header when a core is idle.
  void Suggest(const Prefix& prefix, const Task& task, const std::string& text);
  void Discard(const Prefix& prefix, const std::shared_ptr<const PrecompiledHeader>& header);
  void Clear();

  uint64_t bytes() const;
  uint64_t pending() const;

 private:
  struct Entry {
    std::shared_ptr<const PrecompiledHeader> header;
    uint64_t last_use = 0;
  };
  struct Family {
    std::vector<Entry> entries;
    MacroNames pinned;  // Headers depend on their values.
    Digest last_miss;   // The options and files of the last task that found no header.
    Digest hopeless;    // Those of one whose build failed.
    bool building = false;
    bool has_built = false;
  };
  struct Order {
    Prefix prefix;
    Task task;
    std::string text;
    bool urgent = false;
  };

  static MacroNames Deferred(const Family& family, const Task& task);
  static Digest Need(const Family& family, const Task& task);
  Entry* Match(Family& family, const Task& task);
  void Enqueue(Family& family, Order order);
  void Work(const std::stop_token& stop);
  std::shared_ptr<const PrecompiledHeader> Build(const Order& order, MacroNames& deferred) const;
  void Evict();

  const std::string scratch_folder_;
  const uint64_t most_bytes_;
  mutable std::mutex mutex_;
  std::condition_variable_any ordered_;
  std::unordered_map<Digest, Family> families_;
  std::deque<Order> orders_;
  uint64_t pending_ = 0;
  uint64_t clock_ = 0;
  std::jthread builder_;
};

}  // namespace archd::impl
