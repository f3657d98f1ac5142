#include "server/farm/tiers.h"

#include "common/base/codec.h"
#include "common/model/record.h"
#include "server/farm/objects.h"

namespace archd::impl {
namespace {

constexpr size_t kMostUploads = 1'000'000;

// The purges that were known when this thread's work began; null outside a Tiers::Work.
thread_local const PurgeRules* known_to_work = nullptr;

}  // namespace

Tiers::Work::Work(const Tiers& store) : known_(store.rules()), outer_(known_to_work) {
  if (outer_ == nullptr) known_to_work = known_.get();
}

Tiers::Work::~Work() { known_to_work = outer_; }

struct Tiers::Stored {
  std::string record;
  Label label;
};

Tiers::Tiers(Store& hot, Bucket* bucket)
    : hot_(hot), bucket_(bucket), readers_(shared() ? 32 : 0), writers_(shared() ? 16 : 0) {}

Tiers::~Tiers() {
  std::unique_lock lock(mutex_);
  uploaded_.wait_for(lock, Seconds(20),
                     [this] { return uploads_.empty() || !bucket_->health().up(); });
  stopping_ = true;
  uploaded_.notify_all();
}

// The label is read first, so that it is never newer than the record.
std::optional<Tiers::Stored> Tiers::ReadHot(const StoreKey& key) {
  std::optional<Label> label = FindLabel(key, false);
  std::optional<std::string> record = label ? hot_.Get(key) : std::nullopt;
  if (!record) return std::nullopt;
  return Stored{std::move(*record), std::move(*label)};
}

// The pointers of `first`, and then those of `second`. A list that was purged adds nothing.
Tiers::Stored Tiers::MergeLists(const StoreKey& key, Stored first, const Stored& second) {
  const auto known = rules();
  if (IsPurged(*known, key, first.label)) return second;
  Label label = first.label;
  if (IsPurged(*known, key, second.label) || !InheritPublishers(label, key.space, second.label))
    return first;
  NoteKnownPurges(*known, key, label);
  label.unshared = label.unshared || second.label.unshared;
  auto list = Decode<PointerList>(BodyOf(second.record));
  const auto front = Decode<PointerList>(BodyOf(first.record)).pointers;
  std::for_each(front.rbegin(), front.rend(), [&](const Pointer& one) { list.Prepend(one); });
  return {SealRecord(key.digest, 0, Encode(list), Packing::kPlain), std::move(label)};
}

std::optional<Tiers::Stored> Tiers::Read(const StoreKey& key) {
  std::optional<std::string> object = bucket_->Get(ObjectName(key));
  if (!object) return std::nullopt;
  std::optional<Label> label = ConsumeHead(key, *object);
  if (label && Record::Open(*object, key.digest))
    return Stored{std::move(*object), std::move(*label)};
  ++damaged_;
  Log(Level::kWarn, "damaged object", {{"name", ObjectName(key)}});
  return std::nullopt;
}

std::optional<std::string> Tiers::Download(const StoreKey& key) {
  std::optional<std::string> record;
  try {
    std::optional<Stored> stored = bucket_->health().up() ? Read(key) : std::nullopt;
    std::unique_lock lists(lists_mutex_, std::defer_lock);
    if (stored && key.shelf == Shelf::kLists) {  // A pointer may have been added meanwhile.
      lists.lock();
      if (const auto ours = ReadHot(key)) stored = MergeLists(key, *ours, *stored);
    }
    if (stored && Adopt(key, stored->record, stored->label)) record = std::move(stored->record);
  } catch (const Error&) {  // The bucket has logged it.
  }
  const std::lock_guard lock(mutex_);
  downloads_.erase(key.Bytes());
  if (record) {
    ++fetched_;
    NoteShared(key);
  }
  return record;
}

Tiers::Records Tiers::Fetch(const std::vector<StoreKey>& keys, const Tick& tick) {
  Records records;
  std::vector<std::pair<size_t, std::shared_future<std::optional<std::string>>>> coming;
  for (const StoreKey& key : keys) {
    if (records.emplace_back(hot_.Get(key)) || !shared() || !bucket_->health().up()) continue;
    const std::lock_guard lock(mutex_);
    auto& download = downloads_[key.Bytes()];
    if (!download.valid()) download = readers_.Post([this, key] { return Download(key); });
    coming.emplace_back(records.size() - 1, download);
  }
  Deadline next_tick = Clock::now() + Seconds(1);
  for (const auto& [index, download] : coming) {
    for (; download.wait_until(next_tick) != std::future_status::ready; next_tick += Seconds(1)) {
      if (tick) tick();
    }
    records[index] = download.get();
  }
  return records;
}

std::optional<Label> Tiers::FindLabel(const StoreKey& key, bool anywhere) {
  std::optional<Label> label = hot_.LabelOf(key);
  try {
    if (!label && anywhere && shared() && bucket_->health().up()) label = ReadHead(*bucket_, key);
  } catch (const Error&) {  // The bucket has logged it.
  }
  return label && IsPurged(*rules(), key, *label) ? std::nullopt : label;
}

void Tiers::RefreshList(const StoreKey& key) {
  try {
    const auto theirs =
        shared() && bucket_->health().up() && hot_.Has(key) ? Read(key) : std::nullopt;
    const std::lock_guard lock(lists_mutex_);
    if (const auto ours = theirs ? ReadHot(key) : std::nullopt) {
      const Stored merged = MergeLists(key, *theirs, *ours);
      Adopt(key, merged.record, merged.label);
    }
  } catch (const Error&) {  // The bucket has logged it.
  }
}

void Tiers::AddToList(const StoreKey& key, const Pointer& pointer, Label label) {
  const Work work(*this);
  const std::lock_guard lock(lists_mutex_);
  PointerList list;
  const std::optional<Stored> old = ReadHot(key);
  if (Label both = label; old && InheritPublishers(both, key.space, old->label)) {
    list = Decode<PointerList>(BodyOf(old->record));
    label = std::move(both);
  }
  list.Prepend(pointer);
  Put(key, SealRecord(key.digest, 0, Encode(list), Packing::kPlain), label);
}

void Tiers::FetchShelf(const std::string& space, Shelf shelf, uint64_t since_ms, const Tick& tick) {
  if (!shared()) return;
  bucket_->ListPages(ObjectFolder(space, shelf), "", [&](const Bucket::Page& page) {
    std::vector<StoreKey> keys;
    for (const Bucket::Object& object : page) {
      const auto key = KeyOfObject(object.name);
      if (key && object.written >= since_ms / 1000) keys.push_back(*key);
    }
    Fetch(keys, tick);
    tick();
    return true;
  });
}

bool Tiers::Adopt(const StoreKey& key, const std::string& record, const Label& label) {
  const std::shared_lock lock(rules_mutex_);
  if (IsPurged(*rules_, key, label)) return false;
  hot_.Put(key, record, label);
  return true;
}

Label Tiers::Put(const StoreKey& key, const std::string& record, Label label) {
  const std::shared_lock rules(rules_mutex_);
  NoteKnownPurges(known_to_work != nullptr ? *known_to_work : *rules_, key, label);
  if (IsPurged(*rules_, key, label)) return label;
  // A file set has no source's name for a purge to match. Work finds its own in the store, so one
  // that is put again after a purge is one that the purge took.
  if (key.shelf == Shelf::kFileSets && known_to_work != nullptr && known_to_work != rules_.get())
    return label;
  label.unshared = shared();
  hot_.Put(key, record, label);
  if (shared()) {
    const std::lock_guard lock(mutex_);
    EnqueueAgain(key);
  }
  label.unshared = false;
  return label;
}

void Tiers::ResumeUploads() {
  const Store::Entries entries =
      hot_.List("", [](const StoreKey& /*key*/, const Label& label) { return label.unshared; });
  const std::lock_guard lock(mutex_);
  for (const auto& [key, label] : entries) Enqueue(key);
}

// These three are called with mutex_ held.
void Tiers::Enqueue(const StoreKey& key) {
  if (uploads_.size() < kMostUploads && uploads_.try_emplace(key.Bytes()).second)
    writers_.Post([this, key] { Upload(key); });
}

void Tiers::EnqueueAgain(const StoreKey& key) {
  if (const auto under_way = uploads_.find(key.Bytes()); under_way != uploads_.end())
    under_way->second = true;
  Enqueue(key);
}

void Tiers::NoteShared(const StoreKey& key) {
  if (Clock::now() > in_bucket_since_ + std::chrono::hours(1) || in_bucket_.size() > kMostUploads) {
    in_bucket_.clear();
    in_bucket_since_ = Clock::now();
  }
  if (key.shelf == Shelf::kBlobs || key.shelf == Shelf::kFileSets) in_bucket_.insert(key.Bytes());
}

void Tiers::Write(const StoreKey& key) {
  std::unique_lock lists(lists_mutex_, std::defer_lock);
  if (key.shelf == Shelf::kLists) lists.lock();
  std::optional<Stored> ours = ReadHot(key);
  if (lists) lists.unlock();
  if (!ours) return;
  if (const auto theirs = key.shelf == Shelf::kLists ? Read(key) : std::nullopt)
    ours = MergeLists(key, std::move(*ours), *theirs);
  bucket_->Put(ObjectName(key), ObjectHead(key, ours->label) + ours->record);
}

void Tiers::Upload(const StoreKey& key) {
  std::unique_lock lock(mutex_);
  const uint64_t ticket = ++writes_begun_;
  writes_under_way_.insert(ticket);
  uploads_[key.Bytes()] = false;  // This write has all that was put so far.
  lock.unlock();
  bool written = false;
  try {
    if (bucket_->health().up()) {
      Write(key);
      written = true;
    }
  } catch (const Error&) {  // The bucket has logged it.
  }
  lock.lock();
  writes_under_way_.erase(ticket);
  if (written) NoteShared(key);
  if (written && !uploads_[key.Bytes()]) hot_.MarkShared(key);
  if (!written) uploaded_.wait_for(lock, Seconds(1), [this] { return stopping_.load(); });
  if ((uploads_.extract(key.Bytes()).mapped() || !written) && !stopping_) Enqueue(key);
  uploaded_.notify_all();
}

bool Tiers::Share(const std::vector<StoreKey>& keys) {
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

uint64_t Tiers::uploading() const {
  const std::lock_guard lock(mutex_);
  return uploads_.size();
}

void Tiers::SetRules(PurgeRules rules) {
  const std::lock_guard rules_lock(rules_mutex_);
  rules_ = std::make_shared<const PurgeRules>(std::move(rules));
  const std::lock_guard lock(mutex_);
  in_bucket_.clear();
}

std::shared_ptr<const PurgeRules> Tiers::rules() const {
  const std::shared_lock lock(rules_mutex_);
  return rules_;
}

KeySet Tiers::FilesOfPurgedSources(const PurgeRules& rules) {
  const auto purged = std::bind_front(IsPurged, std::cref(rules));
  KeySet files = FilesOfSources(hot_, ScopeOf(rules), purged);
  if (files.empty()) return files;
  for (const std::string& used : FilesOfSources(hot_, ScopeOf(rules), std::not_fn(purged)))
    files.erase(used);
  return files;
}

PurgeReply Tiers::PurgeHot(const PurgeRules& rules, KeySet files) {
  const Store::Filter purged = [rules, files = std::move(files)](const StoreKey& key,
                                                                 const Label& label) {
    return IsPurged(rules, key, label) || files.contains(key.Bytes());
  };
  PurgeReply reply;
  for (const auto& [key, label] : hot_.Purge(ScopeOf(rules), purged)) {
    reply.variants +=
        static_cast<uint64_t>(key.shelf == Shelf::kVariants || key.shelf == Shelf::kPackages);
    reply.bytes += label.bytes;
  }
  return reply;
}

void Tiers::EraseHot(const KeySet& keys) {
  try {
    hot_.Purge("", [keys](const StoreKey& key, const Label& /*label*/) {
      return keys.contains(key.Bytes());
    });
  } catch (const Error&) {  // The store has logged it, hides them, and tries again.
  }
}

void Tiers::Unshare(const StoreKey& key) {
  bucket_->Delete(ObjectName(key));
  const bool stored_anew = FindLabel(key, false).has_value();
  const std::lock_guard lock(mutex_);
  in_bucket_.erase(key.Bytes());
  if (stored_anew) EnqueueAgain(key);
}

void Tiers::AwaitWritesUnderWay() {
  std::unique_lock lock(mutex_);
  const uint64_t last = writes_begun_;
  uploaded_.wait(lock,
                 [&] { return writes_under_way_.empty() || *writes_under_way_.begin() > last; });
}

}  // namespace archd::impl
