#include "server/farm/tiers.h"

#include "common/base/codec.h"
#include "common/model/record.h"
#include "server/farm/objects.h"

namespace archd::impl {
namespace {

constexpr size_t kMostUploads = 1'000'000;

std::string MergeLists(const StoreKey& key, const std::string& first, const std::string& second) {
  auto list = Decode<PointerList>(BodyOf(second));
  const auto front = Decode<PointerList>(BodyOf(first)).pointers;
  std::for_each(front.rbegin(), front.rend(), [&](const Pointer& one) { list.Prepend(one); });
  return SealRecord(key.digest, 0, Encode(list), Packing::kPlain);
}

bool Purged(const std::vector<PurgeRule>& rules, const StoreKey& key, const Label& label) {
  return std::ranges::any_of(rules, [&](const PurgeRule& rule) { return rule.Covers(key, label); });
}

}  // namespace

bool PurgeRule::Covers(const StoreKey& key, const Label& label) const {
  return label.purges < number && (request.space.empty() || key.space == request.space) &&
         (request.source.empty() || label.source == request.source) &&
         (request.token.empty() || label.token == request.token) &&
         (request.toolkit.empty() || label.toolkit.Matches(request.toolkit));
}

struct Tiers::Stored {
  std::string record;
  Label label;
};

Tiers::Tiers(Store& hot, Bucket* bucket)
    : hot_(hot),
      bucket_(bucket),
      readers_(shared() ? 32 : 0),
      writers_(shared() ? 16 : 0),
      sweeper_(shared() ? 1 : 0) {}

Tiers::~Tiers() {
  std::unique_lock lock(mutex_);
  uploaded_.wait_for(lock, Seconds(20),
                     [this] { return uploads_.empty() || !bucket_->health().up(); });
  stopping_ = true;
  uploaded_.notify_all();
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
      if (const auto ours = hot_.Get(key)) stored->record = MergeLists(key, *ours, stored->record);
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

void Tiers::RefreshList(const StoreKey& key) {
  try {
    const auto theirs =
        shared() && bucket_->health().up() && hot_.Has(key) ? Read(key) : std::nullopt;
    const std::lock_guard lock(lists_mutex_);
    if (const auto ours = theirs ? hot_.Get(key) : std::nullopt)
      Adopt(key, MergeLists(key, theirs->record, *ours), theirs->label);
  } catch (const Error&) {  // The bucket has logged it.
  }
}

void Tiers::AddToList(const StoreKey& key, const Pointer& pointer, const Label& label) {
  const std::lock_guard lock(lists_mutex_);
  auto list = Decode<PointerList>(Unseal(hot_.Get(key), key.digest).value_or(""));
  list.Prepend(pointer);
  Put(key, SealRecord(key.digest, 0, Encode(list), Packing::kPlain), label);
}

void Tiers::FetchShelf(const std::string& space, Shelf shelf, uint64_t since_ms, const Tick& tick) {
  if (!shared()) return;
  const std::string folder = Format("{}{}/", ObjectFolder(space), static_cast<char>(shelf));
  for (auto page = bucket_->List(folder, ""); !page.empty();
       page = bucket_->List(folder, page.back().name)) {
    std::vector<StoreKey> keys;
    for (const Bucket::Object& object : page) {
      const auto key = KeyOfObject(object.name);
      if (key && object.written >= since_ms / 1000) keys.push_back(*key);
    }
    Fetch(keys, tick);
    tick();
  }
}

bool Tiers::Adopt(const StoreKey& key, const std::string& record, const Label& label) {
  const std::shared_lock lock(rules_mutex_);
  if (Purged(rules_, key, label)) return false;
  hot_.Put(key, record, label);
  return true;
}

Label Tiers::Put(const StoreKey& key, const std::string& record, Label label) {
  const std::shared_lock rules(rules_mutex_);
  label.purges = rules_.empty() ? 0 : rules_.back().number;
  hot_.Put(key, record, label);
  if (shared()) {
    const std::lock_guard lock(mutex_);
    if (const auto under_way = uploads_.find(key.Bytes()); under_way != uploads_.end())
      under_way->second = key.shelf == Shelf::kLists;  // Nothing else changes under its key.
    Enqueue(key);
  }
  return label;
}

// These two are called with mutex_ held.
void Tiers::Enqueue(const StoreKey& key) {
  if (uploads_.size() < kMostUploads && uploads_.try_emplace(key.Bytes()).second)
    writers_.Post([this, key] { Upload(key); });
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
  const Label label = hot_.LabelOf(key).value_or(Label());
  std::optional<std::string> record = hot_.Get(key);
  if (lists) lists.unlock();
  if (!record) return;
  if (const auto theirs = key.shelf == Shelf::kLists ? Read(key) : std::nullopt) {
    const std::shared_lock lock(rules_mutex_);
    if (!Purged(rules_, key, theirs->label)) record = MergeLists(key, *record, theirs->record);
  }
  bucket_->Put(ObjectName(key), ObjectHead(key, label) + *record);
}

void Tiers::Upload(const StoreKey& key) {
  bool written = false;
  try {
    if (bucket_->health().up()) {
      Write(key);
      written = true;
    }
  } catch (const Error&) {  // The bucket has logged it.
  }
  std::unique_lock lock(mutex_);
  if (written) NoteShared(key);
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

void Tiers::SetRules(std::vector<PurgeRule> rules) {
  const std::lock_guard rules_lock(rules_mutex_);
  rules_ = std::move(rules);
  const std::lock_guard lock(mutex_);
  in_bucket_.clear();
}

PurgeReply Tiers::PurgeHot(const std::string& space, const std::vector<PurgeRule>& rules) {
  PurgeReply reply;
  std::unordered_set<std::string> main_files;
  const auto purge = [&](const Store::Filter& filter) {
    for (const auto& [key, label] : hot_.Purge(space, filter)) {
      reply.variants +=
          static_cast<uint64_t>(key.shelf == Shelf::kVariants || key.shelf == Shelf::kPackages);
      reply.bytes += label.bytes;
      if (key.shelf == Shelf::kActions && !label.keeps.empty()) main_files.insert(label.keeps[0]);
    }
  };
  purge([&](const StoreKey& key, const Label& label) { return Purged(rules, key, label); });
  if (!main_files.empty())
    purge([&](const StoreKey& key, const Label& /*label*/) {
      return main_files.contains(key.Bytes());
    });
  return reply;
}

void Tiers::PurgeBucket(const PurgeRule& rule) {
  const auto sweep = [this, rule](const StoreKey& key) {
    std::string start = bucket_->Get(ObjectName(key), kMostHeadBytes).value_or("");
    const std::optional<Label> label = ConsumeHead(key, start);
    if (!label || !rule.Covers(key, *label)) return;
    if (const auto main =
            label->keeps.empty() ? std::nullopt : StoreKey::FromBytes(label->keeps[0]))
      bucket_->Delete(ObjectName(*main));
    bucket_->Delete(ObjectName(key));
  };
  sweeper_.Post([this, sweep, folder = ObjectFolder(rule.request.space)] {
    Pool pool(8);
    for (std::string after; !stopping_;) {
      try {
        const std::vector<Bucket::Object> page = bucket_->List(folder, after);
        if (page.empty()) return;
        std::vector<std::shared_future<void>> swept;
        for (const Bucket::Object& object : page) {
          if (const auto key = KeyOfObject(object.name))
            swept.push_back(pool.Post([this, sweep, key] {
              if (!stopping_) sweep(*key);
            }));
        }
        for (const auto& one : swept) one.wait();
        for (const auto& one : swept) one.get();
        after = page.back().name;
      } catch (const Error&) {
        std::unique_lock lock(mutex_);
        uploaded_.wait_for(lock, Seconds(30), [this] { return stopping_.load(); });
      }
    }
  });
}

}  // namespace archd::impl
