#include "server/resolve/distributed_jobs.h"

#include "common/model/record.h"
#include "server/resolve/uploads.h"

namespace archd::impl {
namespace {

// An outcome stays in Redis for longer than its upload to the bucket takes. A larger one goes
// through the bucket alone.
constexpr Seconds kOutcomeLife(60);
constexpr Seconds kErrorLife(5);
constexpr size_t kMaxOutcomeBytes = 4 << 20;

}  // namespace

struct DistributedJobs::Turn {
  std::shared_ptr<const Miss> miss;  // One that was taken from another replica has no files yet.
  Clock::time_point looked = Clock::now();  // When the bucket was known not to have it.
};

struct DistributedJobs::Offered {
  std::vector<std::shared_ptr<const Miss>> misses;
  std::vector<RedisJobQueue::Offer> offers;
  std::atomic<bool> wanted = true;
};

DistributedJobs::DistributedJobs(RedisJobQueue& job_queue, Jobs& jobs, TieredStore& store,
                                 Scheduler& scheduler, Toolkits& toolkits)
    : job_queue_(job_queue),
      jobs_(jobs),
      store_(store),
      scheduler_(scheduler),
      toolkits_(toolkits) {
  taker_.emplace(Millis(0), [this] { TakeJobs(); });
  listener_.emplace(Millis(0), [this] { Listen(); });
}

void DistributedJobs::Stop() {
  Retire();
  listener_.reset();
  taker_.reset();
  subscriptions_.clear();
}

Scheduler::Work DistributedJobs::WorkOn(std::shared_ptr<const Miss> miss) {
  return [this, turn = Turn{std::move(miss)}](const std::stop_token& /*yield*/) mutable {
    return Try(turn);
  };
}

std::optional<Outcome> DistributedJobs::Accept(const Digest& key,
                                               const std::optional<std::string>& message) {
  auto done = Decode<FinishedJob>(message.value_or(""));
  if (done.key != key ||
      (!done.outcome.failure && !store_.Adopt({done.name_space, EntryKind::kVariants, key},
                                              done.outcome.record, done.metadata)))
    return std::nullopt;
  return std::move(done.outcome);
}

JobResult DistributedJobs::Try(Turn& turn) {
  const Digest& key = turn.miss->key;
  RedisJobQueue::Claim claim = job_queue_.Take(key, false);
  if (auto outcome = Accept(key, claim.outcome)) return {std::move(*outcome)};
  if (claim.outcome) claim = job_queue_.Take(key, true);
  if (!claim.granted) {
    turn.looked = {};
    return {.postponed = true};
  }
  try {
    return RunLeased(turn);
  } catch (...) {
    job_queue_.Release(key, "", {});
    throw;
  }
}

JobResult DistributedJobs::RunLeased(Turn& turn) {
  const TieredStore::WriteScope scope(store_);
  Miss miss = *turn.miss;
  const StoreKey variant = miss.KeyOn(EntryKind::kVariants, miss.key);
  const bool taken = miss.task.files == nullptr;
  if (taken || Clock::now() > turn.looked + kOutcomeLife / 2) {
    std::vector<StoreKey> keys = {variant};
    if (taken && !miss.task.action.main.empty())
      keys.push_back(miss.KeyOn(EntryKind::kBlobs, miss.task.action.main));
    store_.Fetch(keys);
  }
  if (taken) {
    miss.task.files = jobs_.LoadFiles(miss.task.name_space, miss.task.file_set);
    if (!miss.task.files) Fail(Code::kUnavailable, "a source file is not in the bucket");
    NoteUploads(store_, miss);
  }
  FinishedJob done{miss.key, miss.task.name_space};
  JobResult result = jobs_.Run(miss, &done.metadata);
  const bool made = !done.metadata.source.empty();
  const bool rejected = result.outcome.failure.code == Code::kCompile;
  taken_ += static_cast<uint64_t>(taken && (made || rejected));
  const bool small =
      result.outcome.record.size() + result.outcome.failure.log.size() <= kMaxOutcomeBytes;
  if (small) done.outcome = result.outcome;
  if (made && !small) store_.Share({variant});
  job_queue_.Release(miss.key, small && (made || rejected) ? Encode(done) : "",
                     made ? kOutcomeLife : kErrorLife);
  return result;
}

std::shared_ptr<void> DistributedJobs::Offer(std::vector<std::shared_ptr<const Miss>> misses) {
  if (misses.empty() || !job_queue_.health().up()) return nullptr;
  const auto offered = std::make_shared<Offered>();
  offered->misses = std::move(misses);
  poster_.Post([this, offered] { Post(*offered); });
  return {nullptr, [this, offered](void* /*nothing*/) {
            offered->wanted = false;
            poster_.Post([this, offered] { job_queue_.Withdraw(offered->offers); });
          }};
}

// In pieces, so that others start before all sources are in the bucket.
void DistributedJobs::Post(Offered& offered) {
  std::unordered_set<Digest> file_sets;
  for (std::span rest(offered.misses); !rest.empty() && offered.wanted;) {
    const auto piece = rest.first(std::min(rest.size(), 16 + offered.offers.size()));
    rest = rest.subspan(piece.size());
    std::vector<StoreKey> sources;
    std::vector<RedisJobQueue::Offer> offers;
    for (const auto& miss : piece) {
      const Task& task = miss->task;
      if (!task.action.main.empty())
        sources.push_back(miss->KeyOn(EntryKind::kBlobs, task.action.main));
      if (file_sets.insert(miss->task.file_set).second) {
        jobs_.KeepSources(*miss);
        sources.push_back(miss->KeyOn(EntryKind::kFileSets, miss->task.file_set));
        for (const File& file : task.files->files) {
          if (!file.is_folder()) sources.push_back(miss->KeyOn(EntryKind::kBlobs, file.digest));
        }
      }
      const Digest& toolkit = task.toolkit->digest();
      offers.push_back({toolkit, Encode(OfferedJob{task.name_space,
                                                   miss->token,
                                                   toolkit,
                                                   task.variant.target,
                                                   task.variant.frontend,
                                                   {task.action, miss->task.file_set}})});
    }
    if (!store_.Share(sources)) return;
    job_queue_.Post(offers);
    Append(offered.offers, offers);
  }
}

void DistributedJobs::TakeJobs() {
  subscriptions_.remove_if(
      [](Scheduler::Subscription& subscription) { return !subscription.TakeAnswers().empty(); });
  const size_t room = scheduler_.AwaitRoom(Millis(200));
  const auto set = toolkits_.Known();
  if (retired_ || !set) return std::this_thread::sleep_for(Millis(50));
  if (room == 0) return;
  std::vector<Digest> digests;
  for (const auto& toolkit : set->toolkits) {
    if (toolkit->usable()) digests.push_back(toolkit->digest());
  }
  std::vector<RedisJobQueue::Offer> returned;
  for (const std::string& message : job_queue_.AwaitJobs(digests, room)) {
    const auto job = Decode<OfferedJob>(message);
    const auto toolkit = std::ranges::find_if(set->toolkits, [&](const auto& one) {
      return one->usable() && one->digest() == job.toolkit;
    });
    if (toolkit == set->toolkits.end()) continue;
    if (scheduler_.AwaitRoom(Millis(0)) == 0) {  // Other work has come during the wait.
      returned.push_back({job.toolkit, message});
      continue;
    }
    const Variant variant{job.target, job.frontend};
    const Digest source = SourceDigest(job.kept.action, job.kept.file_set);
    const auto miss = std::make_shared<const Miss>(
        Miss{.task = {.name_space = job.name_space,
                      .toolkit = *toolkit,
                      .variant = variant,
                      .action = job.kept.action,
                      .file_set = job.kept.file_set},
             .source = source,
             .key = VariantKey(job.name_space, source, variant, job.toolkit),
             .token = job.token});
    subscriptions_.emplace_back(scheduler_, Scheduler::Subscriber{"(farm)", job.name_space})
        .Submit(0, miss->key, WorkOn(miss));
  }
  if (!returned.empty()) job_queue_.Post(returned);
}

void DistributedJobs::Listen() {
  for (const Digest& key : job_queue_.AwaitNews()) {
    if (scheduler_.Awaits(key)) scheduler_.Resume(key, Accept(key, job_queue_.OutcomeOf(key)));
  }
  // Nobody announces that a replica has died.
  if (Clock::now() < last_retry_ + Seconds(1)) return;
  last_retry_ = Clock::now();
  scheduler_.ResumeAll();
}

}  // namespace archd::impl
