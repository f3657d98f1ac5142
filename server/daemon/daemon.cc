#include "server/daemon/daemon.h"

#include <unistd.h>

#include "common/base/locations.h"
#include "common/base/resources.h"
#include "server/worker/sandbox.h"

namespace archd::impl {
namespace {

StoreFolder OpenStore(const Settings& settings) {
  if (!settings.store.empty()) return StoreFolder(settings.store);
  // Hosts share home folders, and two versions of archd may run side by side for a while.
  Strings paths;
  for (const std::string& parent : {UserCacheFolder(), TemporaryFolder()}) {
    for (const char* slot : {"", ".2", ".3"})
      paths.push_back(JoinPath(parent, "store-" + HostName() + slot));
  }
  // Any store will do for a daemon that serves only its owner. Other clients need the one with
  // their certificate and tokens, so no other takes its place when it cannot be opened.
  const bool serves_others = std::ranges::any_of(
      settings.listen, [](const std::string& address) { return !address.starts_with("unix:"); });
  for (const char* name : {"certificate", "tokens"}) {
    for (const std::string& path : paths) {
      if (serves_others && StoreFolder::MayHold(path, name)) return StoreFolder(path);
    }
  }
  std::optional<Error> first_error;
  for (const std::string& path : paths) {
    try {
      return StoreFolder(path);
    } catch (const Error& error) {
      if (!first_error) first_error = error;
    }
  }
  throw Error(first_error->code(), first_error->what());
}

// The secret is agreed on without Redis too: that is where a new replica learns that the bucket has
// lost its state, and waits for it.
std::unique_ptr<RedisJobQueue> JoinFarm(const Settings& settings, AdminLog* admin_log) {
  if (admin_log == nullptr) return nullptr;
  const std::string secret = admin_log->Agree("secret", NewSecret());
  return settings.redis.empty() ? nullptr : std::make_unique<RedisJobQueue>(settings.redis, secret);
}

}  // namespace

ScratchFolder::ScratchFolder(const StoreFolder& store) {
  const std::string parent = TemporaryFolder();
  const Fd sweeping = LockFile(parent + "/scratch.lock", true);
  // Daemons that were killed left theirs behind.
  for (const std::string& name : ListFolder(parent)) {
    const std::string other = JoinPath(parent, name);
    if (name.starts_with("scratch-") && FileStamp::Of(other + "/lock") &&
        LockFile(other + "/lock", false))
      RemoveTree(other);
  }
  const std::string path =
      Format("{}/scratch-{}-{}", parent, Digest::Of(store.path()).Short(), getpid());
  MakeFolders(path);
  path_ = RealPath(path);
  lock_ = LockFile(path_ + "/lock", true);
}

Daemon::Daemon(const Settings& settings)
    : sandbox_problem_(SandboxProblem()),
      max_bytes_(settings.max_bytes),
      max_jobs_(settings.jobs),
      proxy_role_(settings.proxy_role),
      folder_(OpenStore(settings)),
      crash_guard_(folder_.memo() + "/crashes", folder_.cache()),
      scratch_(folder_),
      bucket_(settings.s3.empty() ? nullptr : std::make_unique<Bucket>(settings.s3)),
      admin_log_(bucket_ ? std::make_unique<AdminLog>(*bucket_, folder_) : nullptr),
      job_queue_(JoinFarm(settings, admin_log_.get())),
      toolkits_(settings.toolkits, {folder_.memo(),
                                    scratch_.path(),
                                    {folder_.path(), scratch_.path(), settings.tls_key},
                                    settings.job_limits,
                                    sandbox_problem_.empty()}),
      tokens_(folder_, admin_log_.get()),
      store_(folder_.cache(), settings.max_bytes,
             [this](const std::string& name_space) { return tokens_.Find(name_space).max_bytes; }),
      tiered_store_(store_, bucket_.get()),
      scheduler_({settings.jobs, settings.queue_length, [] { return AvailableMemory(); }}),
      headers_(scratch_.path(), settings.precompiled_bytes, scheduler_, job_quota_),
      purges_(folder_, tiered_store_, headers_, tokens_, admin_log_.get()),
      builder_(scratch_.path(), headers_, settings.fast_paths),
      auditor_(builder_, tiered_store_, purges_, settings.audit_every, scheduler_, job_quota_),
      jobs_(tiered_store_, builder_, auditor_, metrics_),
      distributed_jobs_(job_queue_ ? std::make_unique<DistributedJobs>(
                                         *job_queue_, jobs_, tiered_store_, scheduler_, toolkits_)
                                   : nullptr),
      resolver_({tiered_store_, toolkits_, scheduler_, metrics_, purges_, jobs_,
                 distributed_jobs_.get()}) {
  if (!admin_log_) return;
  admin_log_->Poll();
  tiered_store_.ResumeUploads();
  polling_.emplace(Seconds(1), [this] { admin_log_->Poll(); });
}

void Daemon::StartDraining() {
  draining_ = true;
  if (distributed_jobs_) distributed_jobs_->Retire();
}

std::vector<Figure> Daemon::FarmFigures() const {
  if (!bucket_) return {};
  const Health& s3 = bucket_->health();
  std::vector<Figure> figures = {
      {"s3_fetches", true, "Entries that came from the bucket.", tiered_store_.fetched()},
      {"s3_requests", true, "Requests to the bucket.", s3.requests()},
      {"s3_faults", true, "Failed requests and damaged objects.",
       s3.faults() + tiered_store_.damaged()},
      {"s3_up", false, "1 while the bucket answers.", s3.up()},
      {"s3_uploads", false, "Entries on their way to the bucket.", tiered_store_.uploading()},
      {"ledger_age_seconds", false, "Time since tokens and purges were read.",
       admin_log_->AgeSeconds()}};
  if (!job_queue_) return figures;
  Append(figures,
         {{"jobs_taken", true, "Compiles done for other replicas.", distributed_jobs_->taken()},
          {"redis_faults", true, "Failed requests to Redis.", job_queue_->health().faults()},
          {"redis_up", false, "1 while Redis answers.", job_queue_->health().up()}});
  return figures;
}

Daemon::~Daemon() {
  if (distributed_jobs_) distributed_jobs_->Stop();
  toolkits_.StopWorkers();
  scheduler_.Stop();
}

Status Daemon::GetStatus(const Namespace& name_space) {
  Status status{.description = {.version = Version(), .sandbox_problem = sandbox_problem_},
                .metrics = metrics_.Read()};
  uint64_t usable = 0;
  if (const auto set = toolkits_.Known()) {
    status.description.epoch = purges_.Epoch(*set, name_space);
    for (const auto& toolkit : set->toolkits) {
      status.description.toolkits.push_back(toolkit->info());
      usable += static_cast<uint64_t>(toolkit->usable());
    }
  }
  status.serving = !draining_ && usable > 0;
  const Metrics::Snapshot& sums = status.metrics;
  status.figures = {
      {"hits", true, "Variants served from the store.", sums.hits},
      {"misses", true, "Variants that were asked for and not stored.", sums.misses},
      {"compiles", true, "Variants compiled.", sums.compiles},
      {"precompiled_compiles", true, "Compiles that used a precompiled header.",
       sums.precompiled_compiles},
      {"audits", true, "Results of fast paths that were compared with a plain compile.",
       auditor_.audits()},
      {"audit_differences", true, "Those that differed, and were replaced.",
       auditor_.differences()},
      {"failures", true, "Compiles that failed.", sums.failures},
      {"compile_ms", true, "Milliseconds spent on compiles.", sums.compile_ms},
      {"saved_ms", true, "Milliseconds of compiling that hits spared.", sums.saved_ms},
      {"action_hits", true, "Runs of a tool that the store spared.", sums.action_hits},
      {"packages_served", true, "Results of archd-nvcc sent to runners.", sums.packages_served},
      {"packages_published", true, "Results of archd-nvcc taken from runners.",
       sums.packages_published},
      {"requests", true, "Calls.", sums.requests},
      {"refusals", true, "Calls that ended in an error.", sums.refusals},
      {"evictions", true, "Entries evicted from the store.", store_.evictions()},
      {"store_faults", true, "Damaged entries and failed reads or writes.", store_.faults()},
      {"store_bytes", false, "Size of the store's entries.", store_.bytes()},
      {"store_limit_bytes", false, "Most that the store keeps.", max_bytes_},
      {"running", false, "Compiles running.", scheduler_.running()},
      {"queued", false, "Compiles waiting.", scheduler_.queued()},
      {"jobs", false, "Most compiles at once.", max_jobs_},
      {"precompiling", false, "Precompiled headers being made or waiting.", headers_.pending()},
      {"auditing", false, "Audits running or waiting.", auditor_.pending()},
      {"precompiled_bytes", false, "Size of the precompiled headers.", headers_.bytes()},
      {"toolkits", false, "Usable toolkits.", usable},
      {"resident_bytes", false, "Memory of the daemon, without its workers.",
       ResidentBytes("self").value_or(0)},
      {"uptime_seconds", false, "Time since the start.", MillisSince(started_) / 1000},
  };
  Append(status.figures, FarmFigures());
  for (const Figure& figure : status.figures)
    status.description.counters.push_back({figure.name, figure.value});
  return status;
}

}  // namespace archd::impl
