#include "server/resolve/jobs.h"

#include "common/model/record.h"
#include "server/resolve/stored_actions.h"
#include "server/resolve/uploads.h"

namespace archd::impl {

JobResult Jobs::Run(const Miss& miss, EntryMetadata* stored) {
  // An equal job may have finished between the look into the store and the queue.
  if (auto record = store_.hot().Get(miss.KeyOn(EntryKind::kVariants, miss.key))) {
    return {{.compiled = true, .record = std::move(*record)}};
  }
  Task task = miss.task;
  task.read = [&store = store_, name_space = task.name_space](const Digest& digest) {
    const auto record = store.Fetch({name_space, EntryKind::kBlobs, digest});
    if (!record) Fail(Code::kUnavailable, "a source file has left the daemon's store");
    return BodyOf(*record);
  };
  EntryMetadata metadata{task.action.name, task.toolkit->info().version, miss.token};
  task.actions =
      std::make_shared<StoredActions>(store_, metrics_, task.toolkit, task.name_space, metadata);
  task.keep_ptx = task.action.kind == Action::Kind::kCompile && auditor_.WantsNext();
  const auto start = Clock::now();
  Built built = builder_.Build(task);
  const uint64_t elapsed_ms = MillisSince(start);
  JobResult result{
      {.compiled = true, .failure = built.failure}, built.peak_bytes, built.killed, built.folder};

  built.result.source = miss.source;
  if (!built.failure) {
    // A link is of images for one target, which are of no use for another.
    if (task.action.kind != Action::Kind::kLink) KeepSources(miss);
    metadata.keeps = {miss.KeyOn(EntryKind::kActions, miss.source).Bytes()};
    result.outcome.record = SealRecord(miss.key, elapsed_ms, Encode(built.result), Packing::kZstd);
    metadata =
        store_.Put(miss.KeyOn(EntryKind::kVariants, miss.key), result.outcome.record, metadata);
    if (stored != nullptr) *stored = metadata;
    metrics_.CountCompile(elapsed_ms, built.taken[kPrecompiledHeaders]);
    auditor_.Offer(task, miss.KeyOn(EntryKind::kVariants, miss.key), built);
    return result;
  }
  metrics_.NoteFailure(task.name_space, task.action.name, task.variant.target, built.failure);
  if (built.failure.code == Code::kCompile && !built.result.absent.empty()) {
    // The error is not kept. Where the compiler looked is, or every client with a computed include
    // would have to pay for this failed compile before it could find its hit.
    const Result hint{.source = miss.source, .absent = std::move(built.result.absent)};
    result.outcome.record = SealRecord(miss.key, 0, Encode(hint), Packing::kZstd);
    store_.Put(miss.KeyOn(EntryKind::kHints, miss.key), result.outcome.record, metadata);
  }
  return result;
}

void Jobs::KeepSources(const Miss& miss) {
  const Task& task = miss.task;
  const StoreKey files = KeepFileSet(store_, miss);
  if (task.action.kind == Action::Kind::kLink) return;
  store_.Put(miss.KeyOn(EntryKind::kActions, miss.source),
             SealRecord(miss.source, 0, Encode(KeptAction{task.action, miss.task.file_set}),
                        Packing::kPlain),
             {.source = task.action.name,
              .token = miss.token,
              .keeps = {miss.KeyOn(EntryKind::kBlobs, task.action.main).Bytes(), files.Bytes()}});
}

std::shared_ptr<const FileSet> Jobs::LoadFiles(const std::string& name_space,
                                               const Digest& file_set) {
  const auto record = store_.Fetch({name_space, EntryKind::kFileSets, file_set});
  if (!record) return nullptr;
  auto set = std::make_shared<const FileSet>(Decode<FileSet>(BodyOf(*record)));
  std::vector<StoreKey> lacking;
  for (const File& file : set->files) {
    const StoreKey key{name_space, EntryKind::kBlobs, file.digest};
    if (!file.is_folder() && !store_.hot().Has(key)) lacking.push_back(key);
  }
  const TieredStore::Records fetched = store_.Fetch(lacking);
  return std::ranges::all_of(fetched, [](const auto& one) { return one.has_value(); }) ? set
                                                                                       : nullptr;
}

}  // namespace archd::impl
