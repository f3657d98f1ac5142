#include "common/model/digest_table.h"

#include <fcntl.h>
#include <unistd.h>
#include <xxhash.h>

#include <numeric>
#include <random>

#include "common/base/clock.h"
#include "common/base/locations.h"

namespace archd::impl {
namespace {

constexpr uint64_t kBuckets = 4096;
constexpr uint64_t kBucketBytes = 512;

struct Entry {
  uint64_t subject;  // Of the stamp.
  uint64_t check;    // Of the stamp and the digest.
  Digest digest;
};
using Bucket = std::array<Entry, kBucketBytes / sizeof(Entry)>;

std::string_view BytesOf(const auto& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// Runs `read`, and says whether it saw the file as it was, and will be, under `stamp`.
bool HoldsStill(const Fd& file, const FileStamp& stamp, const auto& read) {
  const bool settled = stamp.Settled();
  read();
  struct stat status{};
  return settled && fstat(file.get(), &status) == 0 && FileStamp::From(status) == stamp;
}

// Through a buffer that stays in the core's cache, which costs less than mapping the pages.
std::optional<Digest> HashRange(const Fd& file, uint64_t start, uint64_t end) {
  static thread_local std::vector<char> buffer(128 << 10);
  KeyBuilder hashes("program");
  for (size_t size = 0; start < end; start += size) {
    size = std::min<size_t>(buffer.size(), end - start);
    if (pread(file.get(), buffer.data(), size, start) != static_cast<ssize_t>(size)) return {};
    hashes.Add("part", BytesOf(XXH3_128bits(buffer.data(), size)));
  }
  return hashes.Finish();
}

struct FileSubject {
  FileStamp stamp;
  DigestTable::Kind kind;
  uint64_t piece = 0;  // From 1; or the whole file.
};

}  // namespace

DigestTable::DigestTable(const std::string& path)
    : file_(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600)),
      host_(Digest::Of(HostName()).Number()) {}

std::optional<FileStamp> DigestTable::StampAt(int folder, const char* path) {
  auto status = status_.Of(folder, path);
  // A remote file system also remembers that a name was absent.
  if (!status) status = FreshStatus::ByOpening(folder, path);
  if (!status || !(*path == 0 ? S_ISDIR(status->st_mode) : S_ISREG(status->st_mode))) return {};
  return FileStamp::From(*status);
}

std::optional<Digest> DigestTable::Remember(std::string_view subject,
                                            const std::function<Finding()>& find) {
  const XXH128_hash_t both = XXH3_128bits_withSeed(subject.data(), subject.size(), host_);
  const uint64_t hash = both.low64;
  const auto check = [&](const Digest& digest) {
    return XXH3_64bits_withSeed(&digest, sizeof digest, both.high64);
  };
  const auto start = static_cast<off_t>(hash % kBuckets * kBucketBytes);
  Bucket bucket{};
  std::ignore = pread(file_.get(), bucket.data(), sizeof bucket, start);
  for (const Entry& entry : bucket) {
    if (entry.subject == hash && entry.check == check(entry.digest)) return entry.digest;
  }

  const auto [digest, lasts] = find();
  if (digest && lasts) {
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
    const auto digest = Remember(BytesOf(FileSubject{stamp, Kind::kProgram, piece + 1}), [&] {
      Finding finding;
      finding.lasts = HoldsStill(file, stamp, [&] {
        const uint64_t start = piece * kPieceBytes;
        finding.digest = HashRange(file, start, std::min(start + kPieceBytes, stamp.size));
      });
      return finding;
    });
    if (!digest) return {};
    pieces[piece] = *digest;
  }
  return Digest::Of({reinterpret_cast<const char*>(pieces.data()), pieces.size() * sizeof(Digest)});
}

std::optional<Digest> DigestTable::Of(int folder, const char* path, Kind kind) {
  const std::optional<FileStamp> stamp = *path != 0 ? StampAt(folder, path) : std::nullopt;
  return stamp ? Of(folder, path, kind, *stamp) : std::nullopt;
}

std::optional<Digest> DigestTable::Of(int folder, const char* path, Kind kind,
                                      const FileStamp& stamp) {
  return Remember(BytesOf(FileSubject{stamp, kind}), [&] {
    const Fd file(openat(folder, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    Finding finding;
    finding.lasts = HoldsStill(file, stamp, [&] {
      if (kind == Kind::kProgram) {
        finding.digest = HashProgram(file, stamp);
      } else if (const auto bytes = ReadAll(file, stamp.size)) {
        finding.digest = Digest::Of(*bytes);
      }
    });
    return finding;
  });
}

std::optional<Digest> DigestTable::OfAll(int folder, const std::string& names, Kind kind) {
  if (names.empty()) return Digest();
  const auto look = [&] {
    std::vector<FileStamp> stamps;
    ForEachName(names, [&](const char* name) {
      stamps.push_back(StampAt(folder, name).value_or(FileStamp()));
    });
    return stamps;
  };
  const std::vector<FileStamp> stamps = look();
  std::string subject = kind == Kind::kSource ? "sources" : "programs";
  subject.append(reinterpret_cast<const char*>(stamps.data()), stamps.size() * sizeof(FileStamp));
  return Remember(subject, [&] {
    const bool settled = std::ranges::all_of(stamps, &FileStamp::Settled);
    std::string digests;
    bool whole = true;
    ForEachName(names, [&](const char* name) {
      const std::optional<Digest> digest = Of(folder, name, kind);
      whole = whole && digest;
      digests += digest.value_or(Digest()).bytes();
    });
    return whole ? Finding{Digest::Of(digests), settled && look() == stamps} : Finding();
  });
}

bool DigestTable::LacksAll(int folder, const std::string& names) {
  constexpr ptrdiff_t kWorthRemembering = 4;
  if (folder < 0 || names.empty()) return true;
  const auto stamp = StampAt(folder, "");
  if (stamp && status_.IsRemote(stamp->device)) {
    bool lacks = true;
    ForEachName(names, [&](const char* name) { lacks &= !FreshStatus::ByOpening(folder, name); });
    return lacks;
  }
  const auto any_exists = [&](int flags) {
    bool exists = false;
    struct stat status{};
    ForEachName(names,
                [&](const char* name) { exists |= fstatat(folder, name, &status, flags) == 0; });
    return exists;
  };
  if (!stamp || std::ranges::count(names, '\0') < kWorthRemembering) return !any_exists(0);
  const bool settled = stamp->Settled();
  // A link that leads nowhere can come to life while its folder stays as it is.
  const auto no_entry = Remember(Format("absent{}{}", BytesOf(*stamp), names), [&] {
    return any_exists(AT_SYMLINK_NOFOLLOW)
               ? Finding()
               : Finding{Digest(), settled && StampAt(folder, "") == stamp};
  });
  return no_entry || !any_exists(0);
}

}  // namespace archd::impl
