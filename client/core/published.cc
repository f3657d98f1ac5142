#include "client/core/published.h"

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
    return;
  }
  const auto start = Clock::now();
  try {
    calls();
  } catch (const std::exception& error) {
    trouble_ = error.what();
    // A quick failure costs the next call nothing, and that one may find the daemon back.
    if (pause.empty() || Clock::now() - start < kPatience / 4) return;
    try {
      ReplaceFile(pause, trouble_, Durability::kCache);
    } catch (const Error&) {  // Each call then waits for itself.
    }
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
    epoch_ = whole.value().epoch;
    cache_.NoteEpoch(epoch_);
    may_publish_ = whole->may_publish;
    has_bucket_ = whole->has_bucket;
    pointers = std::move(whole->pointers);
    const Digest key = pointers.empty() ? request.package : pointers[0].package;
    if (const auto record = Record::Open(whole->piece, key))
      packages_.try_emplace(key, Package{record->TakeBody(std::move(whole->piece)), From::kDaemon});
  });
  return pointers;
}

std::vector<Pointer> Published::List(From from, const Digest& key, bool notes_only) {
  if (from == From::kBucket)
    return has_bucket_ ? Lookup({.list = key, .from_bucket = true}) : std::vector<Pointer>();
  if (from == From::kDaemon) return Lookup({.list = key, .notes_only = notes_only});
  return Decode<PointerList>(cache_.GetBody(key).value_or(LocalCache::Body()).bytes).pointers;
}

const Published::Package* Published::Get(const Digest& key, bool ask_daemon) {
  if (!packages_.contains(key)) {
    std::optional<LocalCache::Body> kept = cache_.GetBody(key);
    if (kept ? kept->outdated : ask_daemon) Lookup({.package = key});
    // What may have been purged since is used only if the daemon cannot say.
    if (kept && (!kept->outdated || offline_ || !trouble_.empty()))
      packages_.try_emplace(key, Package{std::move(kept->bytes)});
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
  if (const Package& package = packages_.at(key); package.from == From::kDaemon)
    cache_.Put(key, epoch_, package.body);
  KeepLink(key, link);
}

void Published::Put(std::string_view body, PublishRequest request) {
  cache_.Put(request.package, LocalCache::kOwnEpoch, body);
  for (const Link& link : request.links) KeepLink(request.package, link);
  if (!may_publish_ || body.size() > limits::kFileBytes) return;
  request.record = SealRecord(request.package, 0, body, Packing::kPlain);
  Talk([&] { connection_.Call(request, {kPatience + Seconds(body.size() >> 20)}); });
}

}  // namespace archd::impl
