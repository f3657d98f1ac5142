#include "client/core/published.h"

#include "client/core/epoch_check.h"
#include "common/model/limits.h"
#include "common/model/record.h"

namespace archd::impl {
namespace {

// Less than any compile takes twice; a daemon that is starting needs most of it.
constexpr Millis kPatience(2000);
constexpr uint64_t kPauseMs = 20'000;

}  // namespace

Published::Published(const Config& config)
    : cache_(config, config.endpoints[0]),
      connection_(config.endpoints[0]),
      offline_(config.offline) {}

void Published::Talk(const std::function<void()>& calls) {
  if (offline_ || !trouble_.empty()) return;
  const std::string pause = folder().empty() ? "" : folder() + "/pause";
  if (const auto stamp = FileStamp::Of(pause);
      stamp && UnixMillis() - stamp->mtime_ns / 1'000'000 < kPauseMs) {
    trouble_ = TryReadFile(pause).value_or("");
    away_ = true;
    return;
  }
  const auto start = Clock::now();
  try {
    calls();
  } catch (const std::exception& error) {
    trouble_ = error.what();
    const Code code = AsError(error).code();
    if (code == Code::kDenied) cache_.epoch_file().NoteRefusal();
    away_ = code == Code::kUnavailable;
    // A quick failure costs the next call nothing, and that one may find the daemon back.
    if (away_ && !pause.empty() && Clock::now() - start >= kPatience / 4)
      ReplaceCacheFile(pause, trouble_);
  }
}

std::vector<Pointer> Published::Lookup(const LookupRequest& request) {
  std::vector<Pointer> pointers;
  Talk([&] {
    std::optional<LookupReply> whole;
    connection_.Stream(request, {kPatience}, [&](LookupReply reply) {
      if (whole) {
        whole->piece += reply.piece;
      } else {
        whole = std::move(reply);
      }
    });
    cache_.NoteEpoch(whole.value().epoch);
    may_publish_ = whole->may_publish;
    has_bucket_ = whole->has_bucket;
    pointers = std::move(whole->pointers);
    const Digest key = pointers.empty() ? request.package : pointers[0].package;
    if (const auto record = Record::Open(whole->piece, key))
      packages_.try_emplace(key, CachedPackage{record->TakeBody(std::move(whole->piece)),
                                               From::kDaemon, whole->epoch});
  });
  return pointers;
}

std::vector<Pointer> Published::List(From from, const Digest& key, bool notes_only) {
  if (from == From::kBucket)
    return has_bucket_ ? Lookup({.list = key, .from_bucket = true}) : std::vector<Pointer>();
  if (from == From::kDaemon) return Lookup({.list = key, .notes_only = notes_only});
  return Decode<PointerList>(cache_.GetBody(key).value_or(LocalCache::Body()).bytes).pointers;
}

// The local cache's copy, if it may be used. Otherwise the daemon's is in `packages_`, if it has
// one.
std::optional<LocalCache::Body> Published::GetValid(const Digest& key, bool ask_daemon) {
  std::optional<LocalCache::Body> kept = cache_.GetBody(key);
  if (!kept) {
    if (ask_daemon) Lookup({.package = key});
    return std::nullopt;
  }
  if (kept->epoch == LocalCache::kOwnEpoch) return kept;
  EpochFile& daemon = cache_.epoch_file();
  if (offline_) return kept->outdated && daemon.refused() ? std::nullopt : kept;
  if (!kept->outdated && daemon.due() && !away_) {
    CheckEpoch(connection_, daemon);
    kept->outdated = daemon.epoch() != 0 && daemon.epoch() != kept->epoch;
  }
  if (!kept->outdated && !daemon.refused()) return kept;

  // What may have been purged since is used only if the daemon does not answer.
  if (!daemon.refused() && (away_ || IsStillAway(connection_, daemon))) return kept;
  Lookup({.package = key});
  if (away_ && !daemon.refused()) {
    daemon.NoteAway();
    return kept;
  }
  if (trouble_.empty() && !packages_.contains(key)) cache_.Remove(key);
  return std::nullopt;
}

const Published::CachedPackage* Published::Get(const Digest& key, bool ask_daemon) {
  if (!packages_.contains(key)) {
    if (std::optional<LocalCache::Body> kept = GetValid(key, ask_daemon))
      packages_.try_emplace(key, CachedPackage{std::move(kept->bytes), From::kHere, kept->epoch});
  }
  const auto found = packages_.find(key);
  return found == packages_.end() ? nullptr : &found->second;
}

void Published::KeepLink(const Digest& key, const Link& link) {
  PointerList list{List(From::kHere, link.list)};
  list.Prepend({link.note, key});
  cache_.Put(link.list, LocalCache::kOwnEpoch, Encode(list));
}

void Published::Keep(const Digest& key, const Link& link) {
  if (const CachedPackage& package = packages_.at(key); package.from == From::kDaemon)
    cache_.Put(key, package.epoch, package.body);
  KeepLink(key, link);
}

void Published::AddSource(const Digest& key) {
  // What this host compiled from nothing but sources is no other publisher's work.
  if (packages_.at(key).epoch != LocalCache::kOwnEpoch) sources_.insert(key);
}

void Published::Put(std::string_view body, PublishRequest request) {
  // The package is outdated as soon as any of its sources is.
  uint64_t epoch = LocalCache::kOwnEpoch;
  for (const Digest& source : sources_) {
    if (epoch == LocalCache::kOwnEpoch || epoch == cache_.epoch_file().epoch())
      epoch = packages_.at(source).epoch;
  }
  request.derived_from.assign(sources_.begin(), sources_.end());
  cache_.Put(request.package, epoch, body);
  for (const Link& link : request.links) KeepLink(request.package, link);
  if (!may_publish_ || body.size() > limits::kFileBytes) return;
  request.record = SealRecord(request.package, 0, body, Packing::kPlain);
  Talk([&] { connection_.Call(request, {kPatience + Seconds(body.size() >> 20)}); });
}

}  // namespace archd::impl
