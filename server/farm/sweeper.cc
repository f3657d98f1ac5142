#include "server/farm/sweeper.h"

#include "common/base/attempt.h"
#include "server/farm/admin_log.h"
#include "server/farm/objects.h"

namespace archd::impl {
namespace {

// Lists the purges that some replica has swept, so that a new one need not sweep for them again.
const std::string kSweptObject = "state/swept";

// A replica may upload before it learns of a purge, and die before its own sweep. So a second pass
// follows when all have had time to learn. It reads only objects that are new, allowing this much
// for the bucket's clock.
constexpr Seconds kSecondPassAfter = 2 * AdminLog::kInterval;
constexpr uint64_t kClockSkewSeconds = 900;  // Beyond it, S3 refuses requests.

constexpr int kMaxAttempts = 30;

// Waits for all, and then throws the first one's error.
void Await(const std::vector<std::shared_future<void>>& tasks) {
  for (const auto& task : tasks) task.wait();
  for (const auto& task : tasks) task.get();
}

}  // namespace

Sweeper::Sweeper(TieredStore& store, const StoreFolder& folder)
    : store_(store),
      bucket_(*store.bucket()),
      folder_(folder),
      state_name_(AdminLog::LocalName(bucket_, "sweeps")),
      chore_(Seconds(2), [this] { Run(); }) {
  std::optional<std::string> saved = folder.Read(state_name_);
  // Otherwise everything is swept once more.
  BestEffort("read the finished sweeps", [&] {
    if (!saved && bucket_.health().up())
      saved = Unseal(bucket_.Get(kSweptObject), Digest::Of(kSweptObject));
  });
  const auto progress = Decode<SweepProgress>(saved.value_or(""));
  const std::lock_guard lock(mutex_);
  swept_ = {progress.swept.begin(), progress.swept.end()};
  files_ = {progress.files.begin(), progress.files.end()};
}

void Sweeper::Start(const KeySet& files) {
  const std::lock_guard lock(mutex_);
  files_.insert(files.begin(), files.end());
  started_ = true;
  Save();
  chore_.Wake();
}

// The caller holds mutex_.
void Sweeper::Save() {
  try {
    folder_.Write(state_name_, Encode(SweepProgress{{swept_.begin(), swept_.end()},
                                                    {files_.begin(), files_.end()}}));
  } catch (const Error& error) {  // The sweep goes on, and is repeated after a restart.
    Log(Level::kError, "store fault", {{"reason", error.what()}});
  }
}

void Sweeper::Run() {
  std::unique_lock lock(mutex_);
  if (!started_ || !bucket_.health().up()) return;
  PurgeRules first;
  PurgeRules second;
  uint64_t began = UnixSeconds();
  const auto rules = store_.rules();
  for (const PurgeRule& rule : *rules) {
    if (swept_.contains(rule.id)) continue;
    const auto pass = first_passes_.find(rule.id);
    if (pass == first_passes_.end()) {
      first.push_back(rule);
    } else if (Clock::now() >= pass->second.second_due) {
      second.push_back(rule);
      began = std::min(began, pass->second.began);
    }
  }
  const KeySet files = files_;
  lock.unlock();
  if (first.empty() && second.empty() && files.empty()) return;

  try {
    store_.AwaitWritesUnderWay();
    Sweep(first, files, 0);
    for (const PurgeRule& rule : first)
      first_passes_[rule.id] = {began, Clock::now() + kSecondPassAfter};
    Sweep(second, {}, began - kClockSkewSeconds);

    lock.lock();
    for (const PurgeRule& rule : second) {
      swept_.insert(rule.id);
      first_passes_.erase(rule.id);
    }
    for (const std::string& file : files) files_.erase(file);
    Save();
    const std::string swept = Encode(SweepProgress{{swept_.begin(), swept_.end()}});
    lock.unlock();
    if (second.empty()) return;
    bucket_.Put(kSweptObject, SealRecord(Digest::Of(kSweptObject), 0, swept, Packing::kPlain));
    Log(Level::kInfo, "bucket swept", {{"purges", second.size()}});
  } catch (const Error& error) {  // The bucket is down, or the daemon is stopping.
    Log(Level::kDebug, "sweep interrupted", {{"cause", error.what()}});
  }
}

void Sweeper::Sweep(const PurgeRules& rules, KeySet files, uint64_t written_since) {
  std::mutex found_mutex;
  KeySet references;  // They go last, so that a sweep that is cut short finds their files again.
  const Visitor sweep = [&](const StoreKey& key, const EntryMetadata& metadata) {
    if (!IsPurged(rules, key, metadata)) return;
    if (!NamesSource(key) && key.kind != EntryKind::kFileSets) return store_.Unshare(key);
    const std::lock_guard lock(found_mutex);
    references.insert(key.Bytes());
    if (NamesSource(key)) files.insert(metadata.keeps.begin(), metadata.keeps.end());
  };
  std::set<std::string> namespaces;
  for (const PurgeRule& rule : rules) {
    if (!rule.key) {
      namespaces.insert(rule.Scope());
    } else if (const std::optional<EntryMetadata> metadata = ReadHead(bucket_, *rule.key)) {
      sweep(*rule.key, *metadata);
    }
  }
  if (namespaces.contains("")) namespaces = {""};
  for (const std::string& name_space : namespaces)
    VisitMetadata(ObjectFolder(name_space), written_since, sweep);
  DeleteUnused(std::move(files));
  Delete(references);
}

void Sweeper::DeleteUnused(KeySet files) {
  const auto read = [this](const StoreKey& key) { return ReadRecord(key); };
  AddHeaders(files, read);
  std::set<std::string> namespaces;
  for (const std::string& file : files) namespaces.insert(file.substr(0, file.find('/')));
  const auto rules = store_.rules();
  const Store::Filter stays = [&](const StoreKey& key, const EntryMetadata& metadata) {
    return !IsPurged(*rules, key, metadata);
  };
  for (const std::string& name_space : namespaces) {
    std::mutex used_mutex;
    KeySet used;
    for (const EntryKind kind : {EntryKind::kActions, EntryKind::kUploads}) {
      VisitMetadata(ObjectFolder(name_space, kind), 0,
                    [&](const StoreKey& key, const EntryMetadata& metadata) {
                      const std::lock_guard lock(used_mutex);
                      if (stays(key, metadata))
                        used.insert(metadata.keeps.begin(), metadata.keeps.end());
                    });
    }
    AddHeaders(used, read);
    used.merge(FilesOfSources(store_.hot(), name_space, stays));
    for (const std::string& key : used) files.erase(key);
  }
  if (files.empty()) return;
  store_.EraseHot(files);
  store_.AwaitWritesUnderWay();
  KeySet file_sets;  // After their headers, for the same reason as the sources.
  for (const std::string& file : files) {
    const std::optional<StoreKey> key = StoreKey::FromBytes(file);
    if (key && key->kind == EntryKind::kFileSets) file_sets.insert(file);
  }
  for (const std::string& file_set : file_sets) files.erase(file_set);
  Delete(files);
  Delete(file_sets);
}

void Sweeper::VisitMetadata(const std::string& folder, uint64_t written_since,
                            const Visitor& visit) {
  bucket_.ListPages(folder, "", [&](const Bucket::Page& page) {
    RequireRunning();
    std::vector<std::shared_future<void>> visits;
    for (const Bucket::Object& object : page) {
      const std::optional<StoreKey> key = KeyOfObject(object.name);
      if (!key || object.written < written_since) continue;
      visits.push_back(Post([&, key] {
        if (const std::optional<EntryMetadata> metadata = ReadHead(bucket_, *key))
          visit(*key, *metadata);
      }));
    }
    Await(visits);
    return true;
  });
}

void Sweeper::Delete(const KeySet& keys) {
  std::vector<std::shared_future<void>> deletions;
  for (const std::string& bytes : keys) {
    if (const auto key = StoreKey::FromBytes(bytes))
      deletions.push_back(Post([this, key] { store_.Unshare(*key); }));
  }
  Await(deletions);
}

// A large bucket takes long to sweep, so a short outage must not send the sweep back to its start.
std::shared_future<void> Sweeper::Post(std::function<void()> request) {
  return pool_.Post([this, request = std::move(request)] {
    for (int attempt = 1;; ++attempt, std::this_thread::sleep_for(Seconds(1))) {
      RequireRunning();
      const auto outcome = Attempt("sweep an object", std::cref(request));
      if (outcome) return;
      if (attempt == kMaxAttempts) throw Error(outcome.error());
    }
  });
}

void Sweeper::RequireRunning() const {
  if (stopping_) Fail(Code::kUnavailable, "the daemon is stopping");
}

std::optional<std::string> Sweeper::ReadRecord(const StoreKey& key) {
  if (auto record = store_.hot().Peek(key)) return record;
  RequireRunning();
  std::string object = bucket_.Get(ObjectName(key)).value_or("");
  return ConsumeHead(key, object) ? std::optional(std::move(object)) : std::nullopt;
}

}  // namespace archd::impl
