#include "client/launcher/digest_table.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>
#include <xxhash.h>

#include <numeric>
#include <random>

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

}  // namespace

DigestTable::DigestTable(const std::string& folder)
    : file_(folder.empty()
                ? -1
                : open((folder + "/digests").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600)),
      host_(Digest::Of(HostName()).Number()) {}

std::optional<Digest> DigestTable::Remember(const Subject& subject, const Fd& file,
                                            const std::function<std::optional<Digest>()>& compute) {
  const uint64_t hash = XXH3_64bits_withSeed(&subject, sizeof subject, host_);
  const auto check = [&](const Digest& digest) {
    return XXH3_64bits_withSeed(&digest, sizeof digest, XXH3_64bits(&subject, sizeof subject));
  };
  const auto start = static_cast<off_t>(hash % kBuckets * kBucketBytes);
  Bucket bucket{};
  std::ignore = pread(file_.get(), bucket.data(), sizeof bucket, start);
  for (const Entry& entry : bucket) {
    if (entry.subject == hash && entry.check == check(entry.digest)) return entry.digest;
  }

  const bool settled = subject.stamp.Settled();
  const std::optional<Digest> digest = compute();
  if (struct stat status{}; digest && settled && fstat(file.get(), &status) == 0 &&
                            FileStamp::From(status) == subject.stamp) {
    size_t slot = std::ranges::find(bucket, 0, &Entry::subject) - bucket.begin();
    if (slot == bucket.size()) slot = digest->Number() % slot;
    const Entry entry{hash, check(*digest), *digest};
    std::ignore = pwrite(file_.get(), &entry, sizeof entry, start + slot * sizeof entry);
  }
  return digest;
}

// The launchers that a build starts at once take the pieces in different orders, and so share the
// work without waiting for each other.
std::optional<Digest> DigestTable::HashProgram(const Fd& file, const FileStamp& stamp) {
  constexpr uint64_t kPieceBytes = 2 << 20;
  std::vector<Digest> pieces((stamp.size + kPieceBytes - 1) / kPieceBytes);
  std::vector<uint64_t> order(pieces.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, std::minstd_rand(Clock::now().time_since_epoch().count()));
  for (const uint64_t piece : order) {
    const auto digest =
        Remember({stamp, Kind::kProgram, piece + 1}, file, [&]() -> std::optional<Digest> {
          const size_t size = std::min(kPieceBytes, stamp.size - piece * kPieceBytes);
          void* bytes = mmap(nullptr, size, PROT_READ, MAP_SHARED | MAP_POPULATE, file.get(),
                             piece * kPieceBytes);
          if (bytes == MAP_FAILED) return {};
          const XXH128_hash_t hash = XXH3_128bits(bytes, size);
          munmap(bytes, size);
          return Digest::Of({reinterpret_cast<const char*>(&hash), sizeof hash});
        });
    if (!digest) return {};
    pieces[piece] = *digest;
  }
  return Digest::Of({reinterpret_cast<const char*>(pieces.data()), pieces.size() * sizeof(Digest)});
}

std::optional<Digest> DigestTable::Of(int folder, const char* path, Kind kind) {
  struct stat status {};
  if (fstatat(folder, path, &status, 0) != 0 || !S_ISREG(status.st_mode)) return {};
  const Subject subject{FileStamp::From(status), kind};
  Fd file;
  const auto read = [&]() -> std::optional<Digest> {
    file = Fd(openat(folder, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    if (kind == Kind::kProgram) return HashProgram(file, subject.stamp);
    const auto bytes = ReadAll(file, subject.stamp.size);
    return bytes ? std::optional(Digest::Of(*bytes)) : std::nullopt;
  };
  return Remember(subject, file, std::cref(read));
}

Digest DigestTable::Require(const std::string& path, Kind kind) {
  const auto digest = Of(AT_FDCWD, path.c_str(), kind);
  if (!digest) throw Uncached("unreadable input", path);
  return *digest;
}

}  // namespace archd::impl::launcher
