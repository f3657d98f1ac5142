#include "server/resolve/teamwork.h"

#include "common/model/record.h"
#include "server/resolve/uploads.h"

namespace archd::impl {
namespace {

// An outcome stays in Redis for longer than its upload to the bucket takes. A larger one goes
// through the bucket alone.
constexpr Seconds kOutcomeLife(60);
constexpr Seconds kErrorLife(5);
constexpr size_t kMostOutcomeBytes = 4 << 20;

struct OfferedJob {
  std::string space;
  std::string token;
  Digest toolkit;
  Target target;
  Target frontend;
  KeptAction kept;

  static auto Fields(auto& m) {
    return std::tie(m.space, m.token, m.toolkit, m.target, m.frontend, m.kept);
  }
};

struct Done {
  Digest key;
  std::string space;
  Label label;
  Outcome outcome;

  static auto Fields(auto& m) { return std::tie(m.key, m.space, m.label, m.outcome); }
};

}  // namespace

struct Teamwork::Attempt {
  std::shared_ptr<const Miss> miss;  // One that was taken from another replica has no files yet.
  Clock::time_point looked = Clock::now();  // When the bucket was known not to have it.
};

struct Teamwork::Offered {
  std::vector<std::shared_ptr<const Miss>> misses;
  std::vector<JobBoard::Offer> offers;
  std::atomic<bool> wanted = true;
};

Teamwork::Teamwork(JobBoard& board, Jobs& jobs, Tiers& store, Scheduler& scheduler,
                   Toolkits& toolkits)
    : board_(board), jobs_(jobs), store_(store), scheduler_(scheduler), toolkits_(toolkits) {
  taker_.emplace(Millis(0), [this] { TakeJobs(); });
  listener_.emplace(Millis(0), [this] { Listen(); });
}

void Teamwork::Stop() {
  Retire();
  listener_.reset();
  taker_.reset();
  calls_.clear();
}

Scheduler::Work Teamwork::WorkOn(std::shared_ptr<const Miss> miss) {
  return [this, attempt = Attempt{std::move(miss)}]() mutable { return Try(attempt); };
}

std::optional<Outcome> Teamwork::Accept(const Digest& key,
                                        const std::optional<std::string>& message) {
  auto done = Decode<Done>(message.value_or(""));
  if (done.key != key ||
      (!done.outcome.failure &&
       !store_.Adopt({done.space, Shelf::kVariants, key}, done.outcome.record, done.label)))
    return std::nullopt;
  return std::move(done.outcome);
}

Finish Teamwork::Try(Attempt& attempt) {
  const Digest& key = attempt.miss->key;
  JobBoard::Claim claim = board_.Take(key, false);
  if (auto outcome = Accept(key, claim.outcome)) return {std::move(*outcome)};
  if (claim.outcome) claim = board_.Take(key, true);
  if (!claim.granted) {
    attempt.looked = {};
    return {.postponed = true};
  }
  try {
    return RunLeased(attempt);
  } catch (const std::exception&) {
    board_.Release(key, "", {});
    throw;
  }
}

Finish Teamwork::RunLeased(Attempt& attempt) {
  const Tiers::Work work(store_);
  Miss miss = *attempt.miss;
  const StoreKey variant = miss.KeyOn(Shelf::kVariants, miss.key);
  const bool taken = miss.task.files == nullptr;
  if (taken || Clock::now() > attempt.looked + kOutcomeLife / 2) {
    std::vector<StoreKey> keys = {variant};
    if (taken && !miss.task.action.main.empty())
      keys.push_back(miss.KeyOn(Shelf::kBlobs, miss.task.action.main));
    store_.Fetch(keys);
  }
  if (taken) {
    miss.task.files = jobs_.LoadFiles(miss.task.space, miss.file_set);
    if (!miss.task.files) Fail(Code::kUnavailable, "a source file is not in the bucket");
    NoteUploads(store_, miss);
  }
  Done done{miss.key, miss.task.space};
  Finish finish = jobs_.Run(miss, &done.label);
  const bool made = !done.label.source.empty();
  const bool rejected = finish.outcome.failure.code == Code::kCompile;
  taken_ += static_cast<uint64_t>(taken && (made || rejected));
  const bool small =
      finish.outcome.record.size() + finish.outcome.failure.log.size() <= kMostOutcomeBytes;
  if (small) done.outcome = finish.outcome;
  if (made && !small) store_.Share({variant});
  board_.Release(miss.key, small && (made || rejected) ? Encode(done) : "",
                 made ? kOutcomeLife : kErrorLife);
  return finish;
}

std::shared_ptr<void> Teamwork::Offer(std::vector<std::shared_ptr<const Miss>> misses) {
  if (misses.empty() || !board_.health().up()) return nullptr;
  const auto offered = std::make_shared<Offered>();
  offered->misses = std::move(misses);
  poster_.Post([this, offered] { Post(*offered); });
  return {nullptr, [this, offered](void* /*nothing*/) {
            offered->wanted = false;
            poster_.Post([this, offered] { board_.Withdraw(offered->offers); });
          }};
}

// In pieces, so that others start before all sources are in the bucket.
void Teamwork::Post(Offered& offered) {
  std::unordered_set<Digest> file_sets;
  for (std::span rest(offered.misses); !rest.empty() && offered.wanted;) {
    const auto piece = rest.first(std::min(rest.size(), 16 + offered.offers.size()));
    rest = rest.subspan(piece.size());
    std::vector<StoreKey> sources;
    std::vector<JobBoard::Offer> offers;
    for (const auto& miss : piece) {
      const Task& task = miss->task;
      if (!task.action.main.empty())
        sources.push_back(miss->KeyOn(Shelf::kBlobs, task.action.main));
      if (file_sets.insert(miss->file_set).second) {
        jobs_.KeepSources(*miss);
        sources.push_back(miss->KeyOn(Shelf::kFileSets, miss->file_set));
        for (const File& file : task.files->files) {
          if (!file.is_folder()) sources.push_back(miss->KeyOn(Shelf::kBlobs, file.digest));
        }
      }
      const Digest& toolkit = task.toolkit->digest();
      offers.push_back({toolkit, Encode(OfferedJob{task.space,
                                                   miss->token,
                                                   toolkit,
                                                   task.variant.target,
                                                   task.variant.frontend,
                                                   {task.action, miss->file_set}})});
    }
    if (!store_.Share(sources)) return;
    board_.Post(offers);
    Append(offered.offers, offers);
  }
}

void Teamwork::TakeJobs() {
  calls_.remove_if([](Scheduler::Call& call) { return !call.Wait(Millis(0)).empty(); });
  const size_t room = scheduler_.AwaitRoom(Millis(200));
  const auto set = toolkits_.Known();
  if (retired_ || !set) return std::this_thread::sleep_for(Millis(50));
  if (room == 0) return;
  std::vector<Digest> digests;
  for (const auto& toolkit : set->toolkits) {
    if (toolkit->usable()) digests.push_back(toolkit->digest());
  }
  std::vector<JobBoard::Offer> returned;
  for (const std::string& message : board_.AwaitJobs(digests, room)) {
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
    const auto miss =
        std::make_shared<const Miss>(Miss{0,
                                          {job.space, *toolkit, variant, job.kept.action},
                                          source,
                                          job.kept.file_set,
                                          VariantKey(job.space, source, variant, job.toolkit),
                                          job.token});
    calls_.emplace_back(scheduler_, "(farm)", job.space, 0).Submit(0, miss->key, WorkOn(miss));
  }
  if (!returned.empty()) board_.Post(returned);
}

void Teamwork::Listen() {
  for (const Digest& key : board_.AwaitNews()) {
    if (scheduler_.Awaits(key)) scheduler_.Resume(key, Accept(key, board_.OutcomeOf(key)));
  }
  // Nobody announces that a replica has died.
  if (Clock::now() < last_retry_ + Seconds(1)) return;
  last_retry_ = Clock::now();
  scheduler_.ResumeAll();
}

}  // namespace archd::impl
