#include "server/resolve/resolver.h"

#include <random>

#include "common/model/limits.h"
#include "common/model/record.h"
#include "server/compile/builder.h"

namespace archd::impl {
namespace {

constexpr const char* kPurgeMarkFile = "epoch";
constexpr size_t kReplyBytes = 1 << 20;  // Lets the client work while more is on its way.

uint64_t RandomNumber() {
  std::random_device source;
  return std::uniform_int_distribution<uint64_t>()(source);
}

}  // namespace

// One call of Resolve.
class Resolver::Batch {
 public:
  Batch(Resolver& resolver, const Caller& caller, ResolveRequest request,
        const Sink<ResolveReply>& sink)
      : resolver_(resolver),
        parts_(resolver.parts_),
        caller_(caller),
        actions_(std::move(request.actions)),
        sink_(sink) {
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
    reply_.epoch = resolver_.Epoch(*toolkits_);
    for (uint32_t index = 0; index < actions_.size() && connected_; ++index) {
      try {
        Look(index);
      } catch (const Error& error) {
        Add({.action = index, .failure = Failure::From(error)});
      }
    }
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
    if (action.file_set >= file_sets_.size()) Fail(Code::kInvalid, "the action names no file set");
    SharedFiles& shared = file_sets_[action.file_set];
    if (index == 0 || action.want.target != actions_[index - 1].want.target) {
      parts_.metrics.NoteDevice(caller_.space.name, action.want);
    }
    Plan plan = MakePlan(*toolkits_, action.want, MakeRecipe(action.options, action.compiler));
    const Digest source = SourceDigest(action, shared.digest);
    const auto key_in = [&](const std::string& space) {
      return VariantKey(space, source, plan.variant, plan.toolkit->digest());
    };
    const auto find = [&](Shelf shelf) {
      std::optional<std::string> record;
      for (const std::string* space : {&caller_.space.name, &caller_.space.parent}) {
        if (!record && !space->empty()) record = parts_.store.Get({*space, shelf, key_in(*space)});
      }
      return record;
    };
    if (auto record = find(Shelf::kVariants)) {
      ++tally_.hits;
      saved_ms_ += StampOf(*record);
      return Add({.action = index, .record = std::move(*record)});
    }
    if (auto hint = action.skip_hint ? std::nullopt : find(Shelf::kHints)) {
      hinted_ = true;
      return Add({.action = index, .record = std::move(*hint)});
    }
    if (caller_.role < Role::kBuild) parts_.metrics.CountMisses(1);
    caller_.Require(Role::kBuild, "this variant is not in the cache; compiling it");
    if (action.kind == Action::Kind::kCompile) Require(action.main);
    if (!std::exchange(shared.checked, true)) {
      for (const File& file : shared.files->files) {
        if (!file.is_folder()) Require(file.digest);
      }
    }
    const Digest key = key_in(caller_.space.name);
    misses_.push_back(
        {index,
         {caller_.space.name, std::move(plan.toolkit), plan.variant, action, shared.files},
         source,
         shared.digest,
         key,
         caller_.name});
  }

  void Require(const Digest& blob) {
    if (required_.insert(blob).second &&
        !parts_.store.Has({caller_.space.name, Shelf::kBlobs, blob})) {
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
    for (Miss& miss : misses_) {
      miss.task.read = [&store = parts_.store, name = space.name](const Digest& digest) {
        const auto record = store.Get({name, Shelf::kBlobs, digest});
        if (!record) Fail(Code::kUnavailable, "a source file has left the daemon's store");
        return BodyOf(*record);
      };
      const auto shared = std::make_shared<Miss>(std::move(miss));
      call.Submit(shared->index, shared->key,
                  [&resolver = resolver_, shared] { return resolver.Compile(*shared); });
    }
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

  Resolver& resolver_;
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

Resolver::Resolver(Parts parts) : parts_(std::move(parts)) {
  const auto stored = ParseNumber(parts_.folder.Read(kPurgeMarkFile).value_or(""));
  purge_mark_ = stored.value_or(RandomNumber());
  try {
    if (!stored) parts_.folder.Write(kPurgeMarkFile, std::to_string(purge_mark_));
  } catch (const Error& error) {  // The epoch then moves at the next start, which is harmless.
    Log(Level::kError, "store fault", {{"reason", error.what()}});
  }
}

uint64_t Resolver::Epoch(const ToolkitSet& toolkits) const {
  return (toolkits.digest.Number() ^ purge_mark_) | 1;
}

Resolver::Tally Resolver::Resolve(const Caller& caller, ResolveRequest request,
                                  const Sink<ResolveReply>& sink) {
  return Batch(*this, caller, std::move(request), sink).Run();
}

Finish Resolver::Compile(const Miss& miss) {
  const Task& task = miss.task;
  // An equal job may have finished between the look into the store and the queue.
  if (auto record = parts_.store.Get({task.space, Shelf::kVariants, miss.key})) {
    return {{.compiled = true, .record = std::move(*record)}};
  }
  const auto start = Clock::now();
  Built built = Build(task, parts_.scratch_folder, parts_.headers);
  const uint64_t elapsed_ms = MillisSince(start);
  Finish finish{
      {.compiled = true, .failure = built.failure}, built.peak_bytes, built.killed, built.folder};
  Label label{task.action.name, built.result.toolkit, miss.token};
  built.result.source = miss.source;
  if (!built.failure) {
    KeepSources(miss);
    label.keeps = {StoreKey{task.space, Shelf::kActions, miss.source}.Bytes()};
    finish.outcome.record = SealRecord(miss.key, elapsed_ms, Encode(built.result), Packing::kZstd);
    parts_.store.Put({task.space, Shelf::kVariants, miss.key}, finish.outcome.record, label);
    parts_.metrics.CountCompile(elapsed_ms, built.used_precompiled);
    return finish;
  }
  parts_.metrics.NoteFailure(task.space, task.action.name, task.variant.target, built.failure);
  if (built.failure.code == Code::kCompile && !built.result.absent.empty()) {
    // The error is not kept. Where the compiler looked is, or every client with a computed include
    // would have to pay for this failed compile before it could find its hit.
    const Result hint{.source = miss.source, .absent = std::move(built.result.absent)};
    finish.outcome.record = SealRecord(miss.key, 0, Encode(hint), Packing::kZstd);
    parts_.store.Put({task.space, Shelf::kHints, miss.key}, finish.outcome.record, label);
  }
  return finish;
}

void Resolver::KeepSources(const Miss& miss) {
  const Task& task = miss.task;
  // A link is of images for one target, which are of no use for another.
  if (task.action.kind != Action::Kind::kCompile) return;
  const auto blob = [&](const Digest& digest) {
    return StoreKey{task.space, Shelf::kBlobs, digest}.Bytes();
  };
  const StoreKey files{task.space, Shelf::kFileSets, miss.file_set};
  if (!parts_.store.Has(files)) {
    Label label{.token = miss.token};
    for (const File& file : task.files->files) {
      if (!file.is_folder()) label.keeps.push_back(blob(file.digest));
    }
    parts_.store.Put(files, SealRecord(files.digest, 0, Encode(*task.files), Packing::kZstd),
                     label);
  }
  parts_.store.Put(
      {task.space, Shelf::kActions, miss.source},
      SealRecord(miss.source, 0, Encode(KeptAction{task.action, miss.file_set}), Packing::kPlain),
      {.source = task.action.name,
       .token = miss.token,
       .keeps = {blob(task.action.main), files.Bytes()}});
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

PurgeReply Resolver::Purge(const Caller& caller, const PurgeRequest& request) {
  caller.Require(Role::kAdmin, "purging");
  if (Encode(request).empty())
    Fail(Code::kInvalid, "name a source, a toolkit, a namespace or a token to purge");
  if (!request.toolkit.empty()) MatchesPin({}, request.toolkit);
  const std::string space =
      request.space.empty() && !caller.Sees("") ? caller.space.name : request.space;
  if (!caller.Sees(space))
    Fail(Code::kDenied, "'{}' can purge only the namespace '{}'", caller.name, caller.space.name);
  const std::lock_guard lock(purge_mutex_);
  PurgeReply reply;
  std::unordered_set<std::string> main_files;
  const auto count = [&](const std::vector<std::pair<StoreKey, Label>>& entries) {
    for (const auto& [key, label] : entries) {
      reply.variants +=
          static_cast<uint64_t>(key.shelf == Shelf::kVariants || key.shelf == Shelf::kPackages);
      reply.bytes += label.bytes;
      if (key.shelf == Shelf::kActions && !label.keeps.empty()) main_files.insert(label.keeps[0]);
    }
  };
  count(parts_.store.Purge(space, [&](const StoreKey& /*key*/, const Label& label) {
    return (request.source.empty() || label.source == request.source) &&
           (request.token.empty() || label.token == request.token) &&
           (request.toolkit.empty() || MatchesPin(label.toolkit, request.toolkit));
  }));
  count(parts_.store.Purge(space, [&](const StoreKey& key, const Label& /*label*/) {
    return main_files.contains(key.Bytes());
  }));
  parts_.headers.Clear();
  purge_mark_ = RandomNumber();
  parts_.folder.Write(kPurgeMarkFile, std::to_string(purge_mark_));
  reply.epoch = Epoch(*parts_.toolkits.Current());
  return reply;
}

}  // namespace archd::impl
