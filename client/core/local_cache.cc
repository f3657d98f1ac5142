#include "client/core/local_cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "client/core/cache_folders.h"
#include "common/base/log.h"
#include "common/model/record.h"

namespace archd::impl {
namespace {

constexpr size_t kKeyDigits = 64;
constexpr uint64_t kTouchSeconds = 60;  // A hit marks its file as used at most this often.
constexpr uint64_t kRecountSeconds = 3600;

struct CachedFile {
  std::string path;
  FileStamp stamp;
};

std::vector<CachedFile> ListFiles(const std::string& folder) {
  std::vector<CachedFile> files;
  for (const std::string& name : ListFolder(folder)) {
    if (name.starts_with("epoch") || name == "size" || name.starts_with("counts-") ||
        name == "digests")
      continue;
    const std::string path = JoinPath(folder, name);
    if (const auto stamp = FileStamp::Of(path)) files.push_back({path, *stamp});
  }
  return files;
}

LocalCache::Usage Survey(const Config& config, bool remove) {
  LocalCache::Usage usage;
  for (const std::string& folder : ListCacheFolders(config.cache_folder)) {
    struct stat status{};
    const bool is_link = lstat(folder.c_str(), &status) == 0 && S_ISLNK(status.st_mode);
    for (const CachedFile& file : is_link ? std::vector<CachedFile>() : ListFiles(folder)) {
      usage.entries += static_cast<uint64_t>(NameOf(file.path).size() == kKeyDigits);
      usage.damaged += static_cast<uint64_t>(file.path.ends_with(".damaged"));
      usage.bytes += file.stamp.size;
    }
    if (remove) RemoveTree(folder);
  }
  return usage;
}

uint64_t TotalBytes(const std::vector<CachedFile>& files) {
  uint64_t bytes = 0;
  for (const CachedFile& file : files) bytes += file.stamp.size;
  return bytes;
}

void Complain(const std::exception& error) {
  Log(Level::kWarn, "local cache", {{"problem", error.what()}});
}

}  // namespace

LocalCache::LocalCache(const Config& config, const Endpoint& endpoint)
    : max_bytes_(config.cache_bytes) {
  if (config.cache_folder.empty()) return;
  std::string folder;
  try {
    folder = OpenCacheFolder(config.cache_folder, endpoint);
  } catch (const std::exception& error) {
    Complain(error);
    return;
  }
  // Entries are code that this process will run, so they come from the folder that was checked.
  handle_ = Fd(open(folder.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (struct stat status{}; fstat(handle_.get(), &status) != 0 || status.st_uid != geteuid())
    return;
  folder_ = folder;
  // A new list of replicas has a file of its own, so it is asked at once whether the entries hold.
  epoch_file_ = EpochFile(Format("{}/epoch-{}", folder_, Digest::Of(endpoint.address).Short()),
                          endpoint.token);
}

std::optional<LocalCache::Entry> LocalCache::Get(const Digest& key) const {
  std::optional<Body> body = GetBody(key);
  if (!body) return std::nullopt;
  return Entry{DecodeInPlace(std::move(body->bytes), &Result::image), body->outdated};
}

std::optional<LocalCache::Body> LocalCache::GetBody(const Digest& key) const {
  if (folder_.empty()) return std::nullopt;
  const Fd file(openat(handle_.get(), Hex(key.bytes()).c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0) return std::nullopt;
  std::string bytes = ReadAll(file, status.st_size).value_or("");
  const auto record = Record::Open(bytes, key);
  if (!record) {
    // Set aside, where `archctl cache` counts it until eviction takes it.
    const std::string path = JoinPath(folder_, Hex(key.bytes()));
    rename(path.c_str(), (path + ".damaged").c_str());
    Log(Level::kWarn, "damaged record", {{"path", path}});
    return std::nullopt;
  }
  if (status.st_mtime + kTouchSeconds < UnixSeconds()) futimens(file.get(), nullptr);
  const uint64_t epoch = record->stamp();
  const bool outdated =
      epoch_file_.epoch() != 0 && epoch != epoch_file_.epoch() && epoch != kOwnEpoch;
  return Body{record->TakeBody(std::move(bytes)), epoch, outdated};
}

void LocalCache::Put(const Digest& key, uint64_t epoch, std::string_view body) {
  // The bytes are counted first, so that a process that is killed leaves none uncounted.
  if (folder_.empty() || !Reserve(kRecordHeaderBytes + body.size())) return;
  try {
    ReplaceFile(JoinPath(folder_, Hex(key.bytes())), SealRecord(key, epoch, body, Packing::kPlain),
                Durability::kCache);
  } catch (const Error& error) {
    Complain(error);
  }
}

bool LocalCache::Has(const Digest& key) const {
  return !folder_.empty() && faccessat(handle_.get(), Hex(key.bytes()).c_str(), F_OK, 0) == 0;
}

void LocalCache::Remove(const Digest& key) {
  if (!folder_.empty()) unlinkat(handle_.get(), Hex(key.bytes()).c_str(), 0);
}

void LocalCache::Settle(uint64_t other_bytes) {
  if (other_bytes != 0 && !folder_.empty() && !Reserve(other_bytes)) Evict(0);
}

// Adds `bytes` to the running sum, which spares listing the folder for every entry, and makes room
// for them. False if they do not fit: more than half of the cache may take only room that is free.
bool LocalCache::Reserve(uint64_t bytes) {
  if (bytes > max_bytes_) return false;
  const Fd sum(openat(handle_.get(), "size", O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!sum) return false;
  flock(sum.get(), LOCK_EX);  // Where there are no locks, a lost update lasts until the recount.
  const std::string text = ReadAll(sum, 0).value_or("");
  const auto fields = Split(text, " ");
  uint64_t size = fields.size() == 2 ? ParseNumber(fields[0]).value_or(max_bytes_) : 0;
  uint64_t counted = fields.size() == 2 ? ParseNumber(fields[1]).value_or(0) : 0;
  const bool large = bytes > max_bytes_ / 2;
  const bool full = size > max_bytes_ - bytes;
  if (full || UnixSeconds() - counted > kRecountSeconds) {
    RemoveFormerCacheFolders(std::string(FolderOf(folder_)));
    const uint64_t room = large ? 0 : bytes;
    // The sum errs high. If it is merely old, the folder may well be within its limit.
    if (!full || large) size = TotalBytes(ListFiles(folder_));
    if (size > max_bytes_ - room) size = Evict(room);
    counted = UnixSeconds();
  }
  const bool fits = size <= max_bytes_ - bytes;
  const std::string line = Format("{:020} {:020}", size + (fits ? bytes : 0), counted);
  std::ignore = pwrite(sum.get(), line.data(), line.size(), 0);
  return fits;
}

// Keeps the most recently used files that fit into 90% of the limit beside `room` bytes. Returns
// their size.
uint64_t LocalCache::Evict(uint64_t room) const {
  std::vector<CachedFile> files = ListFiles(folder_);
  // A file of more than half of the cache goes first, or it would push out all the others.
  std::ranges::sort(files, std::greater(), [&](const CachedFile& file) {
    return std::pair(file.stamp.size <= max_bytes_ / 2, file.stamp.mtime_ns);
  });
  uint64_t kept = 0;
  for (const CachedFile& file : files) {
    if (room + kept + file.stamp.size <= max_bytes_ / 10 * 9) {
      kept += file.stamp.size;
    } else {
      unlink(file.path.c_str());
    }
  }
  return kept;
}

LocalCache::Usage LocalCache::Measure(const Config& config) { return Survey(config, false); }

LocalCache::Usage LocalCache::Clear(const Config& config) { return Survey(config, true); }

}  // namespace archd::impl
