// The parts of the daemon, put together. It knows nothing of gRPC or HTTP.
#pragma once

#include "server/daemon/settings.h"
#include "server/resolve/exchange.h"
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

  // Waits for the toolkits if `tick` is given, and calls it each second meanwhile. The epoch is
  // that of `space`.
  Status GetStatus(const std::function<void()>& tick = nullptr, const Namespace& space = {});
  bool Busy() const { return scheduler_->running() + headers_.pending() != 0; }
  void StartDraining();

  const std::string& sandbox_problem() const { return sandbox_problem_; }
  Role proxy_role() const { return proxy_role_; }
  const StoreFolder& folder() const { return folder_; }
  Tokens& tokens() { return tokens_; }
  Metrics& metrics() { return metrics_; }
  Ledger* ledger() { return ledger_.get(); }
  Tiers& store() { return tiers_; }
  Purges& purges() { return purges_; }
  Jobs& jobs() { return jobs_; }
  Toolkits& toolkits() { return toolkits_; }
  Resolver& resolver() { return resolver_; }
  Exchange& exchange() { return exchange_; }

 private:
  std::vector<Figure> FarmFigures() const;

  const std::string sandbox_problem_;
  const Clock::time_point started_ = Clock::now();
  const uint64_t most_bytes_;
  const unsigned most_jobs_;
  const Role proxy_role_;
  std::atomic<bool> draining_ = false;
  StoreFolder folder_;
  CrashGuard crash_guard_;
  ScratchFolder scratch_;
  std::unique_ptr<Bucket> bucket_;  // These are null without their flags.
  std::unique_ptr<Ledger> ledger_;
  std::unique_ptr<JobBoard> board_;
  Toolkits toolkits_;
  Tokens tokens_;
  Metrics metrics_;
  Store store_;
  Tiers tiers_;
  PrecompiledHeaders headers_;
  Purges purges_;
  Builder builder_;
  Auditor auditor_;
  Jobs jobs_;
  std::unique_ptr<Scheduler> scheduler_;  // Its jobs use the teamwork, so it is ended by hand.
  std::unique_ptr<Teamwork> teamwork_;
  Resolver resolver_;
  Exchange exchange_{tiers_, metrics_};
  std::optional<Periodic> polling_;
};

}  // namespace archd::impl
