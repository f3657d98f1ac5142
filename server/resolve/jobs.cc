#include "server/resolve/jobs.h"

#include "common/model/record.h"

namespace archd::impl {

Finish Jobs::Run(const Miss& miss, Label* stored) {
  // An equal job may have finished between the look into the store and the queue.
  if (auto record = store_.hot().Get(miss.KeyOn(Shelf::kVariants, miss.key))) {
    return {{.compiled = true, .record = std::move(*record)}};
  }
  Task task = miss.task;
  task.read = [&store = store_, space = task.space](const Digest& digest) {
    const auto record = store.Fetch({space, Shelf::kBlobs, digest});
    if (!record) Fail(Code::kUnavailable, "a source file has left the daemon's store");
    return BodyOf(*record);
  };
  task.keep_ptx = task.action.kind == Action::Kind::kCompile && auditor_.WantsNext();
  const auto start = Clock::now();
  Built built = builder_.Build(task);
  const uint64_t elapsed_ms = MillisSince(start);
  Finish finish{
      {.compiled = true, .failure = built.failure}, built.peak_bytes, built.killed, built.folder};
  Label label{task.action.name, built.result.toolkit, miss.token};
  built.result.source = miss.source;
  if (!built.failure) {
    // A link is of images for one target, which are of no use for another.
    if (task.action.kind != Action::Kind::kLink) KeepSources(miss);
    label.keeps = {miss.KeyOn(Shelf::kActions, miss.source).Bytes()};
    finish.outcome.record = SealRecord(miss.key, elapsed_ms, Encode(built.result), Packing::kZstd);
    label = store_.Put(miss.KeyOn(Shelf::kVariants, miss.key), finish.outcome.record, label);
    if (stored != nullptr) *stored = label;
    metrics_.CountCompile(elapsed_ms, built.taken[kPrecompiledHeaders]);
    auditor_.Offer(task, miss.KeyOn(Shelf::kVariants, miss.key), built);
    return finish;
  }
  metrics_.NoteFailure(task.space, task.action.name, task.variant.target, built.failure);
  if (built.failure.code == Code::kCompile && !built.result.absent.empty()) {
    // The error is not kept. Where the compiler looked is, or every client with a computed include
    // would have to pay for this failed compile before it could find its hit.
    const Result hint{.source = miss.source, .absent = std::move(built.result.absent)};
    finish.outcome.record = SealRecord(miss.key, 0, Encode(hint), Packing::kZstd);
    store_.Put(miss.KeyOn(Shelf::kHints, miss.key), finish.outcome.record, label);
  }
  return finish;
}

void Jobs::KeepSources(const Miss& miss) {
  const Task& task = miss.task;
  const auto blob = [&](const Digest& digest) { return miss.KeyOn(Shelf::kBlobs, digest).Bytes(); };
  const StoreKey files = miss.KeyOn(Shelf::kFileSets, miss.file_set);
  if (!store_.hot().Has(files)) {
    Label label{.token = miss.token};
    for (const File& file : task.files->files) {
      if (!file.is_folder()) label.keeps.push_back(blob(file.digest));
    }
    store_.Put(files, SealRecord(files.digest, 0, Encode(*task.files), Packing::kZstd), label);
  }
  if (task.action.kind == Action::Kind::kLink) return;
  store_.Put(
      miss.KeyOn(Shelf::kActions, miss.source),
      SealRecord(miss.source, 0, Encode(KeptAction{task.action, miss.file_set}), Packing::kPlain),
      {.source = task.action.name,
       .token = miss.token,
       .keeps = {blob(task.action.main), files.Bytes()}});
}

std::shared_ptr<const FileSet> Jobs::LoadFiles(const std::string& space, const Digest& file_set) {
  const auto record = store_.Fetch({space, Shelf::kFileSets, file_set});
  if (!record) return nullptr;
  auto set = std::make_shared<const FileSet>(Decode<FileSet>(BodyOf(*record)));
  std::vector<StoreKey> lacking;
  for (const File& file : set->files) {
    const StoreKey key{space, Shelf::kBlobs, file.digest};
    if (!file.is_folder() && !store_.hot().Has(key)) lacking.push_back(key);
  }
  const Tiers::Records fetched = store_.Fetch(lacking);
  return std::ranges::all_of(fetched, [](const auto& one) { return one.has_value(); }) ? set
                                                                                       : nullptr;
}

}  // namespace archd::impl
