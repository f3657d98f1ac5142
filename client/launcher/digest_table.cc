#include "client/launcher/digest_table.h"

#include <fcntl.h>
#include <unistd.h>
#include <xxhash.h>

#include <memory>

#include "client/launcher/uncached.h"
#include "common/base/clock.h"
#include "common/base/locations.h"

namespace archd::impl::launcher {
namespace {

constexpr uint64_t kBuckets = 4096;
constexpr uint64_t kBucketBytes = 512;

struct Entry {
  uint64_t subject;  // Of the stamp.
  uint64_t check;    // Of the stamp and the digest.
  Digest digest;
};
using Bucket = std::array<Entry, kBucketBytes / sizeof(Entry)>;

std::optional<Digest> HashProgram(const Fd& file) {
  const std::unique_ptr<XXH3_state_t, XXH_errorcode (*)(XXH3_state_t*)> state(XXH3_createState(),
                                                                              XXH3_freeState);
  XXH3_128bits_reset(state.get());
  std::string buffer(128 << 10, '\0');
  ssize_t count = 0;
  while ((count = read(file.get(), buffer.data(), buffer.size())) > 0)
    XXH3_128bits_update(state.get(), buffer.data(), count);
  if (count < 0) return {};
  const XXH128_hash_t hash = XXH3_128bits_digest(state.get());
  return Digest::Of({reinterpret_cast<const char*>(&hash), sizeof hash});
}

}  // namespace

DigestTable::DigestTable(const std::string& folder)
    : file_(folder.empty()
                ? -1
                : open((folder + "/digests").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600)),
      host_(Digest::Of(HostName()).Number()) {}

std::optional<Digest> DigestTable::Of(int folder, const char* path, Kind kind) {
  struct stat status {};
  if (fstatat(folder, path, &status, 0) != 0 || !S_ISREG(status.st_mode)) return {};
  struct {
    FileStamp stamp;
    Kind kind;
    Digest digest;
  } subject{FileStamp::From(status), kind};
  const uint64_t hash = XXH3_64bits_withSeed(&subject, sizeof subject, host_);
  const auto check = [&](const Digest& digest) {
    subject.digest = digest;
    return XXH3_64bits_withSeed(&subject, sizeof subject, ~host_);
  };
  const auto start = static_cast<off_t>(hash % kBuckets * kBucketBytes);
  Bucket bucket{};
  std::ignore = pread(file_.get(), bucket.data(), sizeof bucket, start);
  for (const Entry& entry : bucket) {
    if (entry.subject == hash && entry.check == check(entry.digest)) return entry.digest;
  }

  const bool settled = subject.stamp.Settled();
  const Fd file(openat(folder, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  std::optional<Digest> digest;
  if (kind == Kind::kProgram) {
    digest = HashProgram(file);
  } else if (const auto bytes = ReadAll(file, status.st_size)) {
    digest = Digest::Of(*bytes);
  }
  if (digest && settled && fstat(file.get(), &status) == 0 &&
      FileStamp::From(status) == subject.stamp) {
    size_t slot = std::ranges::find(bucket, 0, &Entry::subject) - bucket.begin();
    if (slot == bucket.size()) slot = Clock::now().time_since_epoch().count() / 7 % slot;
    const Entry entry{hash, check(*digest), *digest};
    std::ignore = pwrite(file_.get(), &entry, sizeof entry, start + slot * sizeof entry);
  }
  return digest;
}

Digest DigestTable::Require(const std::string& path, Kind kind) {
  const auto digest = Of(AT_FDCWD, path.c_str(), kind);
  if (!digest) throw Uncached("unreadable input", path);
  return *digest;
}

}  // namespace archd::impl::launcher
