#include "server/farm/tiered_store.h"

#include "common/base/attempt.h"
#include "common/base/codec.h"
#include "common/model/record.h"
#include "server/farm/objects.h"

namespace archd::impl {
namespace {

constexpr size_t kMaxUploads = 1'000'000;

// The purges that were known when this thread's work began; null outside a TieredStore::WriteScope.
thread_local const PurgeRules* known_to_work = nullptr;

}  // namespace

TieredStore::WriteScope::WriteScope(const TieredStore& store)
    : known_(store.rules()), outer_(known_to_work) {
  if (outer_ == nullptr) known_to_work = known_.get();
}

TieredStore::WriteScope::~WriteScope() { known_to_work = outer_; }

struct TieredStore::Stored {
  std::string record;
  EntryMetadata metadata;
};

TieredStore::TieredStore(Store& hot, Bucket* bucket)
    : hot_(hot), bucket_(bucket), readers_(32), writers_(16) {}

TieredStore::~TieredStore() {
  std::unique_lock lock(mutex_);
  uploaded_.wait_for(lock, Seconds(20),
                     [this] { return uploads_.empty() || !bucket_->health().up(); });
  stopping_ = true;
  uploaded_.notify_all();
}

// The metadata is read first, so that it is never newer than the record.
std::optional<TieredStore::Stored> TieredStore::ReadHot(const StoreKey& key) {
  std::optional<EntryMetadata> metadata = FindMetadata(key, false);
  std::optional<std::string> record = metadata ? hot_.Get(key) : std::nullopt;
  if (!record) return std::nullopt;
  return Stored{std::move(*record), std::move(*metadata)};
}

// The pointers of `first`, and then those of `second`. A list that was purged adds nothing.
TieredStore::Stored TieredStore::MergeLists(const StoreKey& key, Stored first,
                                            const Stored& second) {
  const auto known = rules();
  if (IsPurged(*known, key, first.metadata)) return second;
  EntryMetadata metadata = first.metadata;
  if (IsPurged(*known, key, second.metadata) ||
      !InheritPublishers(metadata, key.name_space, second.metadata))
    return first;
  NoteKnownPurges(*known, key, metadata);
  metadata.unshared = metadata.unshared || second.metadata.unshared;
  auto list = Decode<PointerList>(BodyOf(second.record));
  const auto front = Decode<PointerList>(BodyOf(first.record)).pointers;
  std::for_each(front.rbegin(), front.rend(), [&](const Pointer& one) { list.Prepend(one); });
  return {SealRecord(key.digest, 0, Encode(list), Packing::kPlain), std::move(metadata)};
}

std::optional<TieredStore::Stored> TieredStore::Read(const StoreKey& key) {
  std::optional<std::string> object = bucket_->Get(ObjectName(key));
  if (!object) return std::nullopt;
  std::optional<EntryMetadata> metadata = ConsumeHead(key, *object);
  if (metadata && Record::Open(*object, key.digest))
    return Stored{std::move(*object), std::move(*metadata)};
  ++damaged_;
  Log(Level::kWarn, "damaged object", {{"name", ObjectName(key)}});
  return std::nullopt;
}

std::optional<std::string> TieredStore::ReadAndKeep(const StoreKey& key) {
  std::optional<std::string> record;
  BestEffort("download an entry", [&] {
    std::optional<Stored> stored = bucket_->health().up() ? Read(key) : std::nullopt;
    std::unique_lock lists(lists_mutex_, std::defer_lock);
    if (stored && key.kind == EntryKind::kLists) {  // A pointer may have been added meanwhile.
      lists.lock();
      if (const auto ours = ReadHot(key)) stored = MergeLists(key, *ours, *stored);
    }
    if (stored && Adopt(key, stored->record, stored->metadata)) record = std::move(stored->record);
  });
  const std::lock_guard lock(mutex_);
  if (record) {
    ++fetched_;
    NoteShared(key);
  }
  return record;
}

TieredStore::Download TieredStore::StartFetch(const StoreKey& key, const Wake& wake) {
  if (auto record = hot_.Get(key); record || !shared() || !bucket_->health().up()) {
    std::promise<std::optional<std::string>> known;
    known.set_value(std::move(record));
    return known.get_future();
  }
  const std::lock_guard lock(mutex_);
  auto& [download, wakes] = downloads_[key.Bytes()];
  if (wake) wakes.push_back(wake);
  if (download.valid()) return download;
  const auto done = [this, key] {
    std::unique_lock lock(mutex_);
    const auto finished = downloads_.extract(key.Bytes());
    lock.unlock();
    for (const Wake& one : finished.mapped().second) one();
  };
  return download = readers_.Post([this, key] { return ReadAndKeep(key); }, done);
}

TieredStore::Records TieredStore::Fetch(const std::vector<StoreKey>& keys) {
  std::vector<Download> downloads;
  for (const StoreKey& key : keys) downloads.push_back(StartFetch(key));
  Records records;
  for (const Download& download : downloads) records.push_back(download.get());
  return records;
}

std::optional<EntryMetadata> TieredStore::FindMetadata(const StoreKey& key, bool anywhere) {
  std::optional<EntryMetadata> metadata = hot_.MetadataOf(key);
  BestEffort("read an entry's metadata", [&] {
    if (!metadata && anywhere && shared() && bucket_->health().up())
      metadata = ReadHead(*bucket_, key);
  });
  return metadata && IsPurged(*rules(), key, *metadata) ? std::nullopt : metadata;
}

void TieredStore::RefreshList(const StoreKey& key) {
  BestEffort("refresh a list", [&] {
    const auto theirs =
        shared() && bucket_->health().up() && hot_.Has(key) ? Read(key) : std::nullopt;
    const std::lock_guard lock(lists_mutex_);
    if (const auto ours = theirs ? ReadHot(key) : std::nullopt) {
      const Stored merged = MergeLists(key, *theirs, *ours);
      Adopt(key, merged.record, merged.metadata);
    }
  });
}

void TieredStore::AddToList(const StoreKey& key, const Pointer& pointer, EntryMetadata metadata) {
  const WriteScope scope(*this);
  const std::lock_guard lock(lists_mutex_);
  PointerList list;
  const std::optional<Stored> old = ReadHot(key);
  if (EntryMetadata both = metadata;
      old && InheritPublishers(both, key.name_space, old->metadata)) {
    list = Decode<PointerList>(BodyOf(old->record));
    metadata = std::move(both);
  }
  list.Prepend(pointer);
  Put(key, SealRecord(key.digest, 0, Encode(list), Packing::kPlain), metadata);
}

void TieredStore::FetchRecent(const std::string& name_space, EntryKind kind, uint64_t since_ms) {
  if (!shared()) return;
  bucket_->ListPages(ObjectFolder(name_space, kind), "", [&](const Bucket::Page& page) {
    std::vector<StoreKey> keys;
    for (const Bucket::Object& object : page) {
      const auto key = KeyOfObject(object.name);
      if (key && object.written >= since_ms / 1000) keys.push_back(*key);
    }
    Fetch(keys);
    return true;
  });
}

bool TieredStore::Adopt(const StoreKey& key, const std::string& record,
                        const EntryMetadata& metadata) {
  const std::shared_lock lock(rules_mutex_);
  if (IsPurged(*rules_, key, metadata)) return false;
  hot_.Put(key, record, metadata);
  return true;
}

EntryMetadata TieredStore::Put(const StoreKey& key, const std::string& record,
                               EntryMetadata metadata) {
  const std::shared_lock rules(rules_mutex_);
  NoteKnownPurges(known_to_work != nullptr ? *known_to_work : *rules_, key, metadata);
  if (IsPurged(*rules_, key, metadata)) return metadata;
  // A file set has no source's name for a purge to match. Work finds its own in the store, so one
  // that is put again after a purge is one that the purge took.
  if (key.kind == EntryKind::kFileSets && known_to_work != nullptr && known_to_work != rules_.get())
    return metadata;
  metadata.unshared = shared();
  hot_.Put(key, record, metadata);
  if (shared()) {
    const std::lock_guard lock(mutex_);
    EnqueueAgain(key);
  }
  metadata.unshared = false;
  return metadata;
}

void TieredStore::ResumeUploads() {
  const Store::Entries entries = hot_.List(
      "", [](const StoreKey& /*key*/, const EntryMetadata& metadata) { return metadata.unshared; });
  const std::lock_guard lock(mutex_);
  for (const auto& [key, metadata] : entries) Enqueue(key);
}

// These three are called with mutex_ held.
void TieredStore::Enqueue(const StoreKey& key) {
  if (uploads_.size() < kMaxUploads && uploads_.try_emplace(key.Bytes()).second)
    writers_.Post([this, key] { Upload(key); });
}

void TieredStore::EnqueueAgain(const StoreKey& key) {
  if (const auto under_way = uploads_.find(key.Bytes()); under_way != uploads_.end())
    under_way->second = true;
  Enqueue(key);
}

void TieredStore::NoteShared(const StoreKey& key) {
  if (Clock::now() > in_bucket_since_ + std::chrono::hours(1) || in_bucket_.size() > kMaxUploads) {
    in_bucket_.clear();
    in_bucket_since_ = Clock::now();
  }
  if (key.kind == EntryKind::kBlobs || key.kind == EntryKind::kFileSets)
    in_bucket_.insert(key.Bytes());
}

void TieredStore::Write(const StoreKey& key) {
  std::unique_lock lists(lists_mutex_, std::defer_lock);
  if (key.kind == EntryKind::kLists) lists.lock();
  std::optional<Stored> ours = ReadHot(key);
  if (lists) lists.unlock();
  if (!ours) return;
  if (const auto theirs = key.kind == EntryKind::kLists ? Read(key) : std::nullopt)
    ours = MergeLists(key, std::move(*ours), *theirs);
  bucket_->Put(ObjectName(key), ObjectHead(key, ours->metadata) + ours->record);
}

void TieredStore::Upload(const StoreKey& key) {
  std::unique_lock lock(mutex_);
  const uint64_t ticket = ++writes_begun_;
  writes_under_way_.insert(ticket);
  uploads_[key.Bytes()] = false;  // This write has all that was put so far.
  lock.unlock();
  bool written = false;
  BestEffort("upload an entry", [&] {
    if (bucket_->health().up()) {
      Write(key);
      written = true;
    }
  });
  lock.lock();
  writes_under_way_.erase(ticket);
  if (written) NoteShared(key);
  if (written && !uploads_[key.Bytes()]) hot_.MarkShared(key);
  if (!written) uploaded_.wait_for(lock, Seconds(1), [this] { return stopping_.load(); });
  if ((uploads_.extract(key.Bytes()).mapped() || !written) && !stopping_) Enqueue(key);
  uploaded_.notify_all();
}

bool TieredStore::Share(const std::vector<StoreKey>& keys) {
  const Deadline deadline = Clock::now() + Seconds(10);
  std::unique_lock lock(mutex_);
  for (const StoreKey& key : keys) {
    if (!in_bucket_.contains(key.Bytes())) Enqueue(key);
  }
  return std::ranges::all_of(keys, [&](const StoreKey& key) {
    const std::string bytes = key.Bytes();
    uploaded_.wait_until(lock, deadline,
                         [&] { return !uploads_.contains(bytes) || !bucket_->health().up(); });
    return !uploads_.contains(bytes);
  });
}

uint64_t TieredStore::uploading() const {
  const std::lock_guard lock(mutex_);
  return uploads_.size();
}

void TieredStore::SetRules(PurgeRules rules) {
  const std::lock_guard rules_lock(rules_mutex_);
  rules_ = std::make_shared<const PurgeRules>(std::move(rules));
  const std::lock_guard lock(mutex_);
  in_bucket_.clear();
}

std::shared_ptr<const PurgeRules> TieredStore::rules() const {
  const std::shared_lock lock(rules_mutex_);
  return rules_;
}

KeySet TieredStore::FilesOfPurgedSources(const PurgeRules& rules) {
  const auto purged = std::bind_front(IsPurged, std::cref(rules));
  KeySet files = FilesOfSources(hot_, ScopeOf(rules), purged);
  if (files.empty()) return files;
  for (const std::string& used : FilesOfSources(hot_, ScopeOf(rules), std::not_fn(purged)))
    files.erase(used);
  return files;
}

PurgeReply TieredStore::PurgeHot(const PurgeRules& rules, KeySet files) {
  const Store::Filter purged = [rules, files = std::move(files)](const StoreKey& key,
                                                                 const EntryMetadata& metadata) {
    return IsPurged(rules, key, metadata) || files.contains(key.Bytes());
  };
  PurgeReply reply;
  for (const auto& [key, metadata] : hot_.Purge(ScopeOf(rules), purged)) {
    reply.variants +=
        static_cast<uint64_t>(key.kind == EntryKind::kVariants || key.kind == EntryKind::kPackages);
    reply.bytes += metadata.bytes;
  }
  return reply;
}

void TieredStore::EraseHot(const KeySet& keys) {
  // After a failure the store hides them, and tries again.
  BestEffort("erase entries", [&] {
    hot_.Purge("", [keys](const StoreKey& key, const EntryMetadata& /*metadata*/) {
      return keys.contains(key.Bytes());
    });
  });
}

void TieredStore::Unshare(const StoreKey& key) {
  bucket_->Delete(ObjectName(key));
  const bool stored_anew = FindMetadata(key, false).has_value();
  const std::lock_guard lock(mutex_);
  in_bucket_.erase(key.Bytes());
  if (stored_anew) EnqueueAgain(key);
}

void TieredStore::AwaitWritesUnderWay() {
  std::unique_lock lock(mutex_);
  const uint64_t last = writes_begun_;
  uploaded_.wait(lock,
                 [&] { return writes_under_way_.empty() || *writes_under_way_.begin() > last; });
}

}  // namespace archd::impl
