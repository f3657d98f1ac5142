#include "server/resolve/batch_resolution.h"

#include "common/model/limits.h"
#include "common/model/record.h"
#include "server/resolve/plan.h"
#include "server/resolve/uploads.h"

namespace archd::impl {
namespace {

constexpr size_t kDownloadsAtOnce = 512;
// No more is read until the client has taken this much. It can work on one reply while the next is
// on its way.
constexpr size_t kReplyBytes = 1 << 20;

size_t BytesOf(const Answer& answer) {
  return answer.outcome->record.size() + answer.outcome->failure.log.size();
}

}  // namespace

BatchResolution::BatchResolution(Resolver& resolver, Caller caller, ResolveRequest request,
                                 Wake wake)
    : resolver_(resolver),
      parts_(resolver.parts()),
      caller_(std::move(caller)),
      wake_(std::move(wake)),
      actions_(std::move(request.actions)),
      served_(actions_.size()) {
  if (const size_t size = std::max(actions_.size(), request.file_sets.size());
      size > limits::kBatch) {
    Fail(Code::kLimit, "a batch has {} actions; the limit on batch size is {}", size,
         limits::kBatch);
  }
  for (FileSet& set : request.file_sets) {
    Validate(set);
    const Digest digest = FileSetDigest(set);
    file_sets_.push_back({std::make_shared<const FileSet>(std::move(set)), digest});
  }
}

BatchResolution::Reply BatchResolution::Next() {
  while (phase_ != Phase::kDone && Advance()) {
    phase_ = static_cast<Phase>(std::to_underlying(phase_) + 1);
    next_ = 0;
  }
  Reply reply{epoch_};
  for (size_t bytes = 0; !ready_.empty() && bytes <= kReplyBytes; ready_.pop_front()) {
    bytes += BytesOf(ready_.front());
    ready_bytes_ -= BytesOf(ready_.front());
    reply.answers.push_back(std::move(ready_.front()));
  }
  reply.last = phase_ == Phase::kDone && ready_.empty();
  if (reply.last) reply.missing = std::move(missing_);
  return reply;
}

bool BatchResolution::Advance() {
  switch (phase_) {
    case Phase::kToolkits:
      return FindToolkits();
    case Phase::kHotTier:
      return SearchHotTier();
    case Phase::kBucket:
      return !parts_.store.shared() || SearchTiers(EntryKind::kVariants);
    case Phase::kHints:
      return SearchTiers(EntryKind::kHints);
    case Phase::kSubmit:
      return SubmitMisses();
    default:
      return CollectCompiles();
  }
}

bool BatchResolution::FindToolkits() {
  toolkits_ = parts_.toolkits.TryCurrent(wake_);
  if (toolkits_) epoch_ = parts_.purges.Epoch(*toolkits_, caller_.name_space);
  return toolkits_ != nullptr;
}

bool BatchResolution::Guarded(uint32_t index, const auto& work) {
  try {
    work();
    return true;
  } catch (const Error& error) {
    Add({index, std::make_shared<Outcome>(Outcome{.failure = Failure::From(error)})});
    return false;
  }
}

bool BatchResolution::SearchHotTier() {
  for (; next_ < actions_.size() && ready_bytes_ <= kReplyBytes; ++next_)
    Guarded(next_, [this] { LookUp(next_); });
  return next_ == actions_.size();
}

void BatchResolution::LookUp(uint32_t index) {
  const Action& action = actions_[index];
  Validate(action);
  if (!caller_.is_owner()) RequireListed(action.options);
  if (action.file_set >= file_sets_.size()) Fail(Code::kInvalid, "the action names no file set");
  if (index == 0 || action.spec.target != actions_[index - 1].spec.target)
    parts_.metrics.NoteDevice(caller_.name_space.name, action.spec);
  Plan plan = MakePlan(*toolkits_, action.spec, MakeRecipe(action.options, action.compiler));
  const Digest& file_set = file_sets_[action.file_set].digest;
  Miss miss{.index = index,
            .task = {.name_space = caller_.name_space.name,
                     .toolkit = std::move(plan.toolkit),
                     .variant = plan.variant,
                     .file_set = file_set},
            .source = SourceDigest(action, file_set)};
  for (const StoreKey& key : KeysOf(miss, EntryKind::kVariants)) {
    if (auto record = parts_.store.hot().Get(key))
      return Serve(index, key.kind, std::move(*record));
  }
  misses_.push_back(std::move(miss));
}

// In the caller's namespace, and then in its parent.
std::vector<StoreKey> BatchResolution::KeysOf(const Miss& miss, EntryKind kind) const {
  std::vector<StoreKey> keys;
  for (const std::string* name : {&caller_.name_space.name, &caller_.name_space.parent}) {
    if (name->empty()) continue;
    keys.push_back(
        {*name, kind,
         VariantKey(*name, miss.source, miss.task.variant, miss.task.toolkit->digest())});
  }
  return keys;
}

// Serves the misses for which the hot tier or the bucket has an entry of this kind.
bool BatchResolution::SearchTiers(EntryKind kind) {
  while (next_ < misses_.size() || !downloads_.empty()) {
    if (ready_bytes_ > kReplyBytes) return false;
    if (next_ < misses_.size() && downloads_.size() < kDownloadsAtOnce) {
      const Miss& miss = misses_[next_++];
      const Action& action = actions_[miss.index];
      if (kind == EntryKind::kHints && (action.skip_hint || action.kind != Action::Kind::kCompile))
        continue;
      for (const StoreKey& key : KeysOf(miss, kind))
        downloads_.emplace_back(miss.index, parts_.store.StartFetch(key, wake_));
      continue;
    }
    const auto& [index, download] = downloads_.front();
    if (!IsReady(download)) return false;
    if (download.get() && !served_[index]) Serve(index, kind, *download.get());
    downloads_.pop_front();
  }
  std::erase_if(misses_, [this](const Miss& miss) { return served_[miss.index]; });
  return true;
}

void BatchResolution::Serve(uint32_t index, EntryKind kind, std::string record) {
  served_[index] = true;
  if (kind == EntryKind::kHints) {
    hinted_ = true;
  } else {
    ++counts_.hits;
    saved_ms_ += StampOf(record);
  }
  Add({index, resolver_.Share(std::move(record))});
}

// A missing file or a hint ends the call: the client acts on it, and asks again.
bool BatchResolution::SubmitMisses() {
  std::erase_if(misses_,
                [this](Miss& miss) { return !Guarded(miss.index, [&] { Prepare(miss); }); });
  parts_.metrics.CountHits(counts_.hits, saved_ms_);
  if (!misses_.empty() && missing_.empty() && !hinted_) Compile();
  return true;
}

void BatchResolution::Prepare(Miss& miss) {
  if (actions_[miss.index].hit_only) Fail(Code::kNotFound, "this variant is not in the cache");
  if (caller_.role < Role::kBuild) parts_.metrics.CountMisses(1);
  caller_.Require(Role::kBuild, "this variant is not in the cache; compiling it");
  const Action& action = miss.task.action = actions_[miss.index];
  SharedFiles& shared = file_sets_[action.file_set];
  if (action.kind != Action::Kind::kLink) Require(action.main);
  if (!std::exchange(shared.checked, true)) {
    for (const File& file : shared.files->files) {
      if (!file.is_folder()) Require(file.digest);
    }
  }
  miss.task.files = shared.files;
  miss.key = KeysOf(miss, EntryKind::kVariants)[0].digest;
  miss.token = caller_.name;
}

void BatchResolution::Require(const Digest& blob) {
  if (required_.insert(blob).second &&
      !parts_.store.hot().Has({caller_.name_space.name, EntryKind::kBlobs, blob}))
    missing_.push_back(blob);
}

void BatchResolution::Compile() {
  compiling_ = misses_.size();
  parts_.metrics.CountMisses(compiling_);
  const Namespace& name_space = caller_.name_space;
  subscription_.emplace(
      parts_.scheduler,
      Scheduler::Subscriber{Format("{} {} {}", name_space.name, caller_.name, caller_.host),
                            name_space.name, name_space.max_jobs, wake_});
  // A quota of jobs is kept by one scheduler, so those jobs stay here.
  DistributedJobs* const farm = parts_.distributed_jobs;
  const bool shares = farm != nullptr && name_space.max_jobs == 0;
  const size_t kept = shares ? parts_.scheduler.AwaitRoom(Millis(0)) : SIZE_MAX;
  std::vector<std::shared_ptr<const Miss>> surplus;
  for (size_t i = 0; i < misses_.size(); ++i) {
    const auto miss = std::make_shared<const Miss>(std::move(misses_[i]));
    NoteUploads(parts_.store, *miss);
    if (i >= kept && !parts_.scheduler.Awaits(miss->key)) surplus.push_back(miss);
    const auto here = [&parts = parts_, miss](const std::stop_token& /*yield*/) {
      const TieredStore::WriteScope scope(parts.store);
      return parts.jobs.Run(*miss);
    };
    subscription_->Submit(miss->index, miss->key, farm != nullptr ? farm->WorkOn(miss) : here);
  }
  if (shares) offer_ = farm->Offer(std::move(surplus));
}

bool BatchResolution::CollectCompiles() {
  if (compiling_ == 0) return true;
  for (Answer& answer : subscription_->TakeAnswers()) {
    if (!answer.outcome->failure) ++counts_.compiled;
    Add(std::move(answer));
    --compiling_;
  }
  return compiling_ == 0;
}

void BatchResolution::Add(Answer answer) {
  if (answer.outcome->failure) ++counts_.failed;
  ready_bytes_ += BytesOf(answer);
  ready_.push_back(std::move(answer));
}

}  // namespace archd::impl
