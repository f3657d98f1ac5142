// Checks a sample of the results of fast paths against plain compiles, while the daemon is idle.
#pragma once

#include "server/compile/builder.h"
#include "server/resolve/purges.h"

namespace archd::impl {

// Thread-safe.
class Auditor {
 public:
  // Audits one compile in `every`; none for 0.
  Auditor(Builder& builder, TieredStore& store, Purges& purges, uint64_t every,
          Scheduler& scheduler, JobQuota quota);

  // Counts a compile that is about to start. True if it should keep its PTX, and be offered.
  bool WantsNext();
  // `built` is stored under `key`.
  void Offer(const Task& task, const StoreKey& key, const Built& built);

  uint64_t audits() const { return audits_; }
  uint64_t differences() const { return differences_; }
  uint64_t pending() { return jobs_.Keys().size(); }

 private:
  struct Sample {
    Task task;
    StoreKey key;
    Digest source;
    Compiler compiler;
    FastPaths taken;
    std::string ptx;
    std::string log;
  };

  // Returns the memory that the compile took.
  uint64_t Audit(Sample sample, const std::stop_token& yield);
  void Replace(const Sample& sample, Built& plain, uint64_t elapsed_ms);

  Builder& builder_;
  TieredStore& store_;
  Purges& purges_;
  const uint64_t every_;
  std::atomic<uint64_t> since_last_ = 0;
  std::atomic<uint64_t> audits_ = 0;
  std::atomic<uint64_t> differences_ = 0;
  BackgroundJobs jobs_;
};

}  // namespace archd::impl
