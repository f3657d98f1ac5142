#include "client/core/local_cache.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/base/log.h"
#include "common/model/record.h"

namespace archd::impl {
namespace {

constexpr std::string_view kFolderPrefix = "archd1-";
constexpr size_t kKeyDigits = 64;
constexpr uint64_t kTouchSeconds = 60;  // A hit marks its file as used at most this often.

std::string FolderName(const Endpoint& endpoint) {
  // A token reads "archd.NAMESPACE.SECRET"; a new one for the same namespace keeps the cache.
  const std::string space = endpoint.token.substr(0, endpoint.token.rfind('.'));
  const Digest id = KeyBuilder("cache")
                        .Add("user", geteuid())
                        .Add("address", endpoint.address)
                        .Add("namespace", space)
                        .Finish();
  return std::string(kFolderPrefix) + id.Short();
}

struct CachedFile {
  std::string path;
  FileStamp stamp;
};

std::vector<CachedFile> ListFiles(const std::string& folder) {
  std::vector<CachedFile> files;
  for (const std::string& name : ListFolder(folder)) {
    if (name == "epoch" || name == "size" || name == "counts" || name == "digests") continue;
    const std::string path = JoinPath(folder, name);
    if (const auto stamp = FileStamp::Of(path)) files.push_back({path, *stamp});
  }
  return files;
}

LocalCache::Usage Survey(const Config& config, bool remove) {
  LocalCache::Usage usage;
  for (const std::string& name : ListFolder(config.cache_folder)) {
    if (!name.starts_with(kFolderPrefix)) continue;
    const std::string folder = JoinPath(config.cache_folder, name);
    for (const CachedFile& file : ListFiles(folder)) {
      usage.entries += static_cast<uint64_t>(NameOf(file.path).size() == kKeyDigits);
      usage.damaged += static_cast<uint64_t>(file.path.ends_with(".damaged"));
      usage.bytes += file.stamp.size;
    }
    if (remove) RemoveTree(folder);
  }
  return usage;
}

void Complain(const std::exception& error) {
  Log(Level::kWarn, "local cache", {{"problem", error.what()}});
}

}  // namespace

LocalCache::LocalCache(const Config& config, const Endpoint& endpoint)
    : most_bytes_(config.cache_bytes) {
  if (config.cache_folder.empty()) return;
  const std::string folder = JoinPath(config.cache_folder, FolderName(endpoint));
  try {
    MakePrivateFolder(folder);
  } catch (const Error& error) {
    Complain(error);
    return;
  }
  // Entries are code that this process will run, so they come from the folder that was checked.
  handle_ = Fd(open(folder.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (struct stat status{}; fstat(handle_.get(), &status) != 0 || status.st_uid != geteuid())
    return;
  folder_ = folder;
  epoch_ = ParseNumber(TryReadFile(folder_ + "/epoch").value_or("")).value_or(0);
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
  const bool outdated = epoch_ != 0 && record->stamp() != epoch_ && record->stamp() != kOwnEpoch;
  return Body{record->TakeBody(std::move(bytes)), outdated};
}

void LocalCache::Put(const Digest& key, uint64_t epoch, std::string_view body) {
  if (folder_.empty() || body.size() > most_bytes_) return;
  try {
    const std::string record = SealRecord(key, epoch, body, Packing::kPlain);
    ReplaceFile(JoinPath(folder_, Hex(key.bytes())), record, Durability::kCache);
    added_bytes_ += record.size();
  } catch (const Error& error) {
    Complain(error);
  }
}

void LocalCache::NoteEpoch(uint64_t epoch) {
  if (epoch == 0 || std::exchange(epoch_, epoch) == epoch || folder_.empty()) return;
  try {
    ReplaceFile(folder_ + "/epoch", std::to_string(epoch), Durability::kCache);
  } catch (const Error& error) {
    Complain(error);
  }
}

void LocalCache::Settle(uint64_t other_bytes) {
  const uint64_t added = std::exchange(added_bytes_, 0) + other_bytes;
  if (added == 0 || folder_.empty()) return;
  try {
    // A running sum spares listing the folder after every miss. It errs high, and eviction sets it
    // right.
    const Fd sum = LockFile(folder_ + "/size", true);
    uint64_t size = ParseNumber(ReadAll(sum, 0).value_or("")).value_or(0) + added;
    if (size > most_bytes_) size = Evict();
    lseek(sum.get(), 0, SEEK_SET);
    WriteAll(sum.get(), Format("{:020}", size));
  } catch (const Error& error) {
    Complain(error);
  }
}

uint64_t LocalCache::Evict() const {
  std::vector<CachedFile> files = ListFiles(folder_);
  std::sort(files.begin(), files.end(), [](const CachedFile& a, const CachedFile& b) {
    return a.stamp.mtime_ns > b.stamp.mtime_ns;
  });
  uint64_t kept = 0;
  auto file = files.begin();
  for (; file != files.end() && kept + file->stamp.size <= most_bytes_ / 10 * 9; ++file)
    kept += file->stamp.size;
  for (; file != files.end(); ++file) unlink(file->path.c_str());
  return kept;
}

LocalCache::Usage LocalCache::Measure(const Config& config) { return Survey(config, false); }

LocalCache::Usage LocalCache::Clear(const Config& config) { return Survey(config, true); }

}  // namespace archd::impl
