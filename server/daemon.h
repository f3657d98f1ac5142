// The parts of the daemon, put together. It knows nothing of gRPC or HTTP.
#pragma once

#include "server/resolve/exchange.h"
#include "server/settings.h"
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

  // Waits for the toolkits if `tick` is given, and calls it each second meanwhile.
  Status GetStatus(const std::function<void()>& tick = nullptr);
  bool Busy() const { return scheduler_->running() + headers_.pending() != 0; }
  void StartDraining() { draining_ = true; }

  const std::string& sandbox_problem() const { return sandbox_problem_; }
  const StoreFolder& folder() const { return folder_; }
  Tokens& tokens() { return tokens_; }
  Metrics& metrics() { return metrics_; }
  Store& store() { return store_; }
  Toolkits& toolkits() { return toolkits_; }
  Resolver& resolver() { return resolver_; }
  Exchange& exchange() { return exchange_; }

 private:
  const std::string sandbox_problem_;
  const Clock::time_point started_ = Clock::now();
  const uint64_t most_bytes_;
  const unsigned jobs_;
  std::atomic<bool> draining_ = false;
  StoreFolder folder_;
  CrashGuard crash_guard_;
  ScratchFolder scratch_;
  Toolkits toolkits_;
  Tokens tokens_;
  Metrics metrics_;
  Store store_;
  PrecompiledHeaders headers_;
  std::unique_ptr<Scheduler> scheduler_;  // Its jobs use the resolver, so it is ended by hand.
  Resolver resolver_;
  Exchange exchange_{store_, metrics_};
};

}  // namespace archd::impl
