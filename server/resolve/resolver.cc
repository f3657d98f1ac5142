#include "server/resolve/resolver.h"

#include "common/model/limits.h"
#include "common/model/record.h"
#include "server/resolve/plan.h"
#include "server/resolve/uploads.h"

namespace archd::impl {
namespace {

constexpr size_t kFetchesAtOnce = 512;
constexpr size_t kReplyBytes = 1 << 20;  // Lets the client work while more is on its way.

}  // namespace

// One call of Resolve.
class Resolver::Batch {
 public:
  Batch(const Parts& parts, const Caller& caller, ResolveRequest request,
        const Sink<ResolveReply>& sink)
      : parts_(parts), caller_(caller), actions_(std::move(request.actions)), sink_(sink) {
    if (std::max(actions_.size(), request.file_sets.size()) > limits::kBatch) {
      Fail(Code::kLimit, "a batch has {} actions; the limit on batch size is {}",
           std::max(actions_.size(), request.file_sets.size()), limits::kBatch);
    }
    for (FileSet& set : request.file_sets) {
      Validate(set);
      const Digest digest = FileSetDigest(set);
      file_sets_.push_back({std::make_shared<const FileSet>(std::move(set)), digest});
    }
  }

  Tally Run() {
    toolkits_ = parts_.toolkits.Current([this] { Flush(false); });
    reply_.epoch = parts_.purges.Epoch(*toolkits_, caller_.space);
    for (uint32_t index = 0; index < actions_.size() && connected_; ++index)
      Guarded(index, [&] { Look(index); });
    if (parts_.store.shared()) LookFurther(Shelf::kVariants);
    LookFurther(Shelf::kHints);
    std::erase_if(misses_,
                  [&](Miss& miss) { return !Guarded(miss.index, [&] { Prepare(miss); }); });
    parts_.metrics.CountHits(tally_.hits, saved_ms_);
    if (!misses_.empty() && reply_.missing.empty() && !hinted_) Compile();
    Flush(true);
    return tally_;
  }

 private:
  struct SharedFiles {
    std::shared_ptr<const FileSet> files;
    Digest digest;
    bool checked = false;
  };

  void Look(uint32_t index) {
    Action& action = actions_[index];
    Validate(action);
    if (!caller_.is_owner()) RequireListed(action.options);
    if (action.file_set >= file_sets_.size()) Fail(Code::kInvalid, "the action names no file set");
    SharedFiles& shared = file_sets_[action.file_set];
    if (index == 0 || action.want.target != actions_[index - 1].want.target) {
      parts_.metrics.NoteDevice(caller_.space.name, action.want);
    }
    Plan plan = MakePlan(*toolkits_, action.want, MakeRecipe(action.options, action.compiler));
    const Digest source = SourceDigest(action, shared.digest);
    Miss miss{
        index, {caller_.space.name, std::move(plan.toolkit), plan.variant}, source, shared.digest};
    for (const StoreKey& key : KeysOf(miss, Shelf::kVariants)) {
      if (auto record = parts_.store.hot().Get(key))
        return Serve(index, key.shelf, std::move(*record));
    }
    misses_.push_back(std::move(miss));
  }

  bool Guarded(uint32_t index, const auto& work) {
    try {
      work();
      return true;
    } catch (const Error& error) {
      Add({.action = index, .failure = Failure::From(error)});
      return false;
    }
  }

  // In the caller's namespace, and then in its parent.
  std::vector<StoreKey> KeysOf(const Miss& miss, Shelf shelf) const {
    std::vector<StoreKey> keys;
    for (const std::string* space : {&caller_.space.name, &caller_.space.parent}) {
      if (!space->empty())
        keys.push_back(
            {*space, shelf,
             VariantKey(*space, miss.source, miss.task.variant, miss.task.toolkit->digest())});
    }
    return keys;
  }

  void Serve(uint32_t index, Shelf shelf, std::string record) {
    if (shelf == Shelf::kHints) {
      hinted_ = true;
    } else {
      ++tally_.hits;
      saved_ms_ += StampOf(record);
    }
    Add({.action = index, .record = std::move(record)});
  }

  // Serves the misses that either tier has on this shelf.
  void LookFurther(Shelf shelf) {
    std::vector<bool> served(misses_.empty() ? 0 : actions_.size());
    for (auto next = misses_.begin(); next != misses_.end() && connected_;) {
      std::vector<StoreKey> keys;
      std::vector<uint32_t> owners;
      for (; next != misses_.end() && keys.size() < kFetchesAtOnce; ++next) {
        const Action& action = actions_[next->index];
        if (shelf == Shelf::kHints && (action.skip_hint || action.kind != Action::Kind::kCompile))
          continue;
        Append(keys, KeysOf(*next, shelf));
        owners.resize(keys.size(), next->index);
      }
      Tiers::Records records = parts_.store.Fetch(keys, [this] { Flush(false); });
      for (size_t i = 0; i < keys.size(); ++i) {
        if (!records[i] || served[owners[i]]) continue;
        served[owners[i]] = true;
        Serve(owners[i], shelf, std::move(*records[i]));
      }
      if (next != misses_.end()) Flush(false);
    }
    std::erase_if(misses_, [&](const Miss& miss) { return served[miss.index]; });
  }

  void Prepare(Miss& miss) {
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
    miss.key = KeysOf(miss, Shelf::kVariants)[0].digest;
    miss.token = caller_.name;
  }

  void Require(const Digest& blob) {
    if (required_.insert(blob).second &&
        !parts_.store.hot().Has({caller_.space.name, Shelf::kBlobs, blob})) {
      reply_.missing.push_back(blob);
    }
  }

  void Compile() {
    if (!reply_.outcomes.empty()) Flush(false);
    parts_.metrics.CountMisses(misses_.size());
    const Namespace& space = caller_.space;
    Scheduler::Call call(parts_.scheduler,
                         Format("{} {} {}", space.name, caller_.name, caller_.host), space.name,
                         space.most_jobs);
    // A quota of jobs is kept by one scheduler, so those jobs stay here.
    const bool shares = parts_.teamwork != nullptr && space.most_jobs == 0;
    const size_t kept = shares ? parts_.scheduler.AwaitRoom(Millis(0)) : SIZE_MAX;
    std::vector<std::shared_ptr<const Miss>> surplus;
    for (size_t i = 0; i < misses_.size(); ++i) {
      const auto miss = std::make_shared<const Miss>(std::move(misses_[i]));
      NoteUploads(parts_.store, *miss);
      if (i >= kept && !parts_.scheduler.Awaits(miss->key)) surplus.push_back(miss);
      call.Submit(
          miss->index, miss->key,
          parts_.teamwork != nullptr ? parts_.teamwork->WorkOn(miss)
                                     : [&store = parts_.store, &jobs = parts_.jobs, miss] {
                                         const Tiers::Work work(store);
                                         return jobs.Run(*miss);
                                       });
    }
    const auto offer = shares ? parts_.teamwork->Offer(std::move(surplus)) : nullptr;
    for (size_t waiting = misses_.size(); connected_;) {
      for (Outcome& outcome : call.Wait(Seconds(1))) {
        if (!outcome.failure) ++tally_.compiled;
        Add(std::move(outcome));
        --waiting;
      }
      if (waiting == 0) break;
      Flush(false);
    }
  }

  void Add(Outcome outcome) {
    if (outcome.failure) ++tally_.failed;
    if (reply_bytes_ > kReplyBytes) Flush(false);
    reply_bytes_ += outcome.record.size() + outcome.failure.log.size();
    reply_.outcomes.push_back(std::move(outcome));
  }

  void Flush(bool last) {
    // The digests go with the last reply, since their presence ends the call.
    std::vector<Digest> missing = last ? std::vector<Digest>() : std::exchange(reply_.missing, {});
    connected_ = connected_ && sink_(reply_, last);
    reply_.outcomes.clear();
    reply_.missing = std::move(missing);
    reply_bytes_ = 0;
  }

  const Parts& parts_;
  const Caller& caller_;
  std::vector<Action> actions_;
  const Sink<ResolveReply>& sink_;
  std::vector<SharedFiles> file_sets_;
  std::shared_ptr<const ToolkitSet> toolkits_;
  std::vector<Miss> misses_;
  std::unordered_set<Digest> required_;
  ResolveReply reply_;
  size_t reply_bytes_ = 0;
  Tally tally_;
  uint64_t saved_ms_ = 0;
  bool hinted_ = false;
  bool connected_ = true;
};

Resolver::Tally Resolver::Resolve(const Caller& caller, ResolveRequest request,
                                  const Sink<ResolveReply>& sink) {
  return Batch(parts_, caller, std::move(request), sink).Run();
}

void Resolver::PutBlobs(const Caller& caller, const PutBlobsRequest& request) {
  caller.Require(Role::kBuild, "uploading files");
  for (const Blob& blob : request.blobs) {
    if (blob.content.size() > limits::kFileBytes) {
      Fail(Code::kLimit, "a file has {}; the limit on file size is {}",
           FormatSize(blob.content.size()), FormatSize(limits::kFileBytes));
    }
    if (Digest::Of(blob.content) != blob.digest) {
      Fail(Code::kInvalid, "an uploaded file does not match its digest {}",
           Hex(blob.digest.bytes()));
    }
    const std::string record = SealRecord(blob.digest, 0, blob.content, Packing::kZstd);
    caller.RequireRoom(record.size());
    parts_.store.Put({caller.space.name, Shelf::kBlobs, blob.digest}, record,
                     {.token = caller.name});
  }
}

}  // namespace archd::impl
