// The parts of the daemon, put together. It knows nothing of gRPC or HTTP.
#pragma once

#include "server/daemon/settings.h"
#include "server/resolve/published_store.h"
#include "server/store/crash_guard.h"

namespace archd::impl {

// A folder under /tmp for jobs and precompiled headers, emptied at start and removed at the end.
class ScratchFolder {
 public:
  explicit ScratchFolder(const StoreFolder& store);
  ScratchFolder(const ScratchFolder&) = delete;
  ~ScratchFolder() { RemoveTree(path_); }

  const std::string& path() const { return path_; }

 private:
  std::string path_;
  Fd lock_;
};

class Daemon {
 public:
  explicit Daemon(const Settings& settings);
  // Kills what still compiles.
  ~Daemon();

  // With the toolkits as they were last examined. The epoch is that of `name_space`.
  Status GetStatus(const Namespace& name_space = {});
  bool Busy() { return scheduler_.running() + headers_.pending() != 0; }
  void StartDraining();

  const std::string& sandbox_problem() const { return sandbox_problem_; }
  Role proxy_role() const { return proxy_role_; }
  const StoreFolder& folder() const { return folder_; }
  Tokens& tokens() { return tokens_; }
  Metrics& metrics() { return metrics_; }
  AdminLog* admin_log() { return admin_log_.get(); }
  Purges& purges() { return purges_; }
  Toolkits& toolkits() { return toolkits_; }
  Resolver& resolver() { return resolver_; }
  PublishedStore& published_store() { return published_store_; }

 private:
  std::vector<Figure> FarmFigures() const;

  const std::string sandbox_problem_;
  const Clock::time_point started_ = Clock::now();
  const uint64_t max_bytes_;
  const unsigned max_jobs_;
  const Role proxy_role_;
  std::atomic<bool> draining_ = false;
  StoreFolder folder_;
  CrashGuard crash_guard_;
  ScratchFolder scratch_;
  std::unique_ptr<Bucket> bucket_;  // These are null without their flags.
  std::unique_ptr<AdminLog> admin_log_;
  std::unique_ptr<RedisJobQueue> job_queue_;
  Toolkits toolkits_;
  Tokens tokens_;
  Metrics metrics_;
  Store store_;
  TieredStore tiered_store_;
  Scheduler scheduler_;  // Its jobs use what follows, so the destructor stops it first.
  const JobQuota job_quota_ = [this](const std::string& name) {
    return tokens_.Find(name).max_jobs;
  };
  PchPolicy headers_;
  Purges purges_;
  Builder builder_;
  Auditor auditor_;
  Jobs jobs_;
  std::unique_ptr<DistributedJobs> distributed_jobs_;
  Resolver resolver_;
  PublishedStore published_store_{tiered_store_, metrics_};
  std::optional<Periodic> polling_;
};

}  // namespace archd::impl
