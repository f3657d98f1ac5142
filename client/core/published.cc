#include "client/core/published.h"

#include "client/core/epoch_check.h"
#include "common/model/limits.h"
#include "common/model/record.h"

namespace archd::impl {
namespace {

// Less than any compile takes twice; a daemon that is starting needs most of it.
constexpr Millis kPatience(2000);

}  // namespace

Published::Published(const Config& config)
    : cache_(config, config.endpoints[0]),
      connection_(config.endpoints[0]),
      pause_(folder().empty() ? "" : folder() + "/pause"),
      offline_(config.offline) {}

void Published::Talk(const std::function<void()>& calls) {
  if (offline_ || !trouble_.empty()) return;
  if (std::optional<std::string> reason = pause_.Reason()) {
    trouble_ = std::move(*reason);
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
    pause_.Note(AsError(error), start);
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
    const Digest key = !pointers.empty()        ? pointers[0].package
                       : request.action.empty() ? request.package
                                                : request.action;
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
std::optional<LocalCache::Body> Published::GetValid(const Digest& key, const LookupRequest& request,
                                                    bool ask_daemon) {
  std::optional<LocalCache::Body> kept = cache_.GetBody(key);
  if (!kept) {
    if (ask_daemon) Lookup(request);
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
  Lookup(request);
  if (away_ && !daemon.refused()) {
    daemon.NoteAway();
    return kept;
  }
  if (trouble_.empty() && !packages_.contains(key)) cache_.Remove(key);
  return std::nullopt;
}

const Published::CachedPackage* Published::Get(const Digest& key, bool ask_daemon) {
  return Get(key, {.package = key}, ask_daemon);
}

const Published::CachedPackage* Published::Get(const Digest& key, const LookupRequest& request,
                                               bool ask_daemon) {
  if (!packages_.contains(key)) {
    if (std::optional<LocalCache::Body> kept = GetValid(key, request, ask_daemon))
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

void Published::BeginCompile() {
  epoch_ = LocalCache::kOwnEpoch;
  derived_from_.clear();
  saved_.clear();
}

std::optional<ActionResult> Published::Find(const Digest& key) {
  const CachedPackage* found = Get(key, {.action = key}, true);
  if (found == nullptr) return {};
  if (found->from == From::kDaemon) cache_.Put(key, found->epoch, found->body);
  auto result = Decode<ActionResult>(found->body);
  // What this host compiled from nothing but sources is no other publisher's work.
  if (found->epoch == LocalCache::kOwnEpoch) return result;
  if (epoch_ == LocalCache::kOwnEpoch || epoch_ == cache_.epoch_file().epoch())
    epoch_ = found->epoch;
  if (!result.by_daemon) derived_from_.push_back(key);
  return result;
}

void Published::Store(const Digest& key, ActionResult result) {
  saved_.push_back({key, std::move(result)});
}

void Published::Put(std::string_view body, PublishRequest request) {
  size_t bytes = body.size();
  for (KeyedResult& action : std::exchange(saved_, {})) {
    const std::string encoded = Encode(action.result);
    cache_.Put(action.key, epoch_, encoded);
    if (bytes + encoded.size() > limits::kFileBytes) continue;
    bytes += encoded.size();
    request.actions.push_back(std::move(action));
  }
  if (!request.package.empty()) {
    cache_.Put(request.package, epoch_, body);
    for (const Link& link : request.links) KeepLink(request.package, link);
  }
  if (!may_publish_ || bytes == 0 || bytes > limits::kFileBytes) return;
  request.derived_from = derived_from_;
  request.record = SealRecord(request.package, 0, body, Packing::kPlain);
  Talk([&] { connection_.Call(request, {kPatience + Seconds(bytes >> 20)}); });
}

}  // namespace archd::impl
