// The half of a Resolution that talks to a daemon.
#include <unordered_set>

#include "client/core/epoch_check.h"
#include "client/core/resolution.h"
#include "client/core/retry.h"
#include "common/base/log.h"
#include "common/image/fatbin.h"
#include "common/model/limits.h"
#include "common/model/record.h"

namespace archd::impl {
namespace {

constexpr size_t kUploadBytes = 4 << 20;
constexpr size_t kFilesPerCall = 200'000;
// A header that only a macro names costs two rounds: one to learn of it, one to send it.
constexpr int kMaxRounds = 500;
constexpr int kMaxRoundsInPlace = 8;

}  // namespace

void Resolution::ResolveRemotely(Deadline deadline) {
  for (Peer& peer : peers_) {
    try {
      if (std::exchange(current_, &peer) != &peer) TryAllLocally();
      Converse(peer, deadline);
    } catch (const std::exception& exception) {
      const Error error = AsError(exception);
      if (error.code() == Code::kDenied) peer.cache.epoch_file().NoteRefusal();
      if (error.code() == Code::kDeadline) UseOutdated();
      if (error.code() == Code::kUnavailable && &peer != &peers_.back()) {
        Log(Level::kWarn, "falling back to the private daemon", {{"reason", error.what()}});
      } else {
        for (const Step* step : Pending()) Conclude(step->request, error);
      }
    }
    Settle(peer);
  }
}

void Resolution::Cancel() {
  for (Peer& peer : peers_) peer.connection.Cancel();
}

void Resolution::Converse(Peer& peer, Deadline deadline) {
  EpochFile& epoch_file = peer.cache.epoch_file();
  last_reply_ = Clock::now();
  for (Backoff backoff;;) {
    if (std::ranges::any_of(Pending(), &Step::unchecked)) {
      CheckEpoch(peer.connection, epoch_file, deadline);
      TryAllLocally();
    }
    FailUncached();
    if (Pending().empty()) return;
    const bool has_cached = std::ranges::any_of(Pending(), &Step::is_cached);
    if (has_cached && IsStillAway(peer.connection, epoch_file, deadline) && DoWithout(peer))
      continue;
    try {
      // The daemon speaks every second. Nobody should wait longer for what the cache holds.
      Exchange(peer, {has_cached ? Millis(1500) : std::max<Millis>(config_.patience, Seconds(2)),
                      deadline});
    } catch (const Error& error) {
      if (error.code() != Code::kUnavailable) throw;
      if (has_cached) epoch_file.NoteAway();
      if (!DoWithout(peer) &&
          !backoff.Await(error, std::min(deadline, last_reply_ + config_.patience)))
        throw;
    }
  }
}

// For a daemon that does not answer. Serves outdated entries, and says whether there were any.
// Throws kUnavailable if the fallback's cache has all that is left.
bool Resolution::DoWithout(Peer& peer) {
  if (UseOutdated()) return true;
  if (!Pending().empty() && std::ranges::all_of(Pending(), &Step::in_fallback))
    Fail(Code::kUnavailable, "{} does not answer", peer.connection.endpoint().Describe());
  return false;
}

void Resolution::Exchange(Peer& peer, const Connection::Patience& patience) {
  ResolveRequest request;
  FileSetTable sets(request.file_sets);
  std::vector<Step*> steps;
  size_t files = 0;
  for (Step* step : Pending()) {
    if (steps.size() == limits::kBatch || files > kFilesPerCall) break;
    if (++step->rounds > kMaxRounds) {
      Conclude(step->request, Error(Code::kLimit, Format("{}: no result after {} exchanges with {}",
                                                         step->input.shown(), kMaxRounds,
                                                         peer.connection.endpoint().Describe())));
      continue;
    }
    const size_t known = request.file_sets.size();
    request.actions.push_back(step->input.action());
    request.actions.back().hit_only |= cache_only_;
    request.actions.back().file_set = sets.IndexOf(*step->input.headers());
    if (request.file_sets.size() > known) files += request.file_sets.back().files.size();
    steps.push_back(step);
  }
  std::vector<Digest> missing;
  uint64_t epoch = 0;
  peer.connection.Stream(request, patience, [&](ResolveReply reply) {
    last_reply_ = Clock::now();
    // Later replies repeat the epoch of the first, which by then may be minutes old.
    if (reply.epoch != 0 && std::exchange(epoch, reply.epoch) != reply.epoch) {
      peer.cache.NoteEpoch(epoch);
      // The daemon's answer replaces these, even if it is an error.
      for (Step* step : steps) {
        if (step->outdated) peer.cache.Remove(step->outdated->key);
        step->outdated.reset();
        step->in_fallback = false;
      }
    }
    Append(missing, reply.missing);
    for (const Outcome& outcome : reply.outcomes) {
      Step* step = steps.at(outcome.action);
      if (!step->image) Guarded(step->request, [&] { Accept(peer, *step, reply.epoch, outcome); });
    }
  });
  if (!missing.empty()) Upload(peer, steps, missing, patience);
}

void Resolution::Accept(Peer& peer, Step& step, uint64_t epoch, const Outcome& outcome) {
  Input& input = step.input;
  if (outcome.record.empty()) {
    // A toolkit changed or a file was evicted during the job: ask again, but not for ever.
    if (outcome.failure.code == Code::kUnavailable) {
      step.rounds += kMaxRounds / kMaxRoundsInPlace;
      if (step.rounds < kMaxRounds) return;
    }
    throw input.Explain(outcome.failure);
  }
  const auto record = Record::Open(outcome.record);
  const std::string body = record ? record->Body() : "";
  auto result = Decode<Result>(body);
  if (result.source != input.source()) {
    Fail(Code::kInternal, "{}: {} sent a damaged record, or one for another source", input.shown(),
         peer.connection.endpoint().Describe());
  }
  const Digest key = input.Key();
  NoteServed(key, result);
  if (!result.image.empty()) {
    OnlyEntry(result.image);
    peer.cache.Put(key, epoch, body);
  }
  if (input.Extend(result.absent, *workspace_)) {
    // Kept, so that the next start finds the way to the same files without the daemon.
    if (result.image.empty()) peer.cache.Put(key, epoch, body);
    TryLocally(step);
    return;
  }
  if (outcome.failure) throw input.Explain(outcome.failure);
  if (result.image.empty()) return input.SkipHint();
  if (!input.Loads(result)) {
    Fail(Code::kUnsupported,
         "{}: its code needs a driver for CUDA {}, and this one supports {}; update the driver",
         input.shown(), result.oldest_driver.ToString(), input.action().spec.driver.ToString());
  }
  const Origin origin = outcome.compiled ? Origin::kCompiled : Origin::kServer;
  if (input.action().kind == Action::Kind::kCompile) {
    JournalEntry& entry = page_.entries.emplace_back(JournalEntry::For(input));
    entry.action.file_set = page_sets_.IndexOf(*input.headers());
    entry.origin = origin;
    entry.toolkit = result.toolkit;
    entry.toolkit_parts = result.toolkit_parts;
  }
  Finish(step, std::move(result), origin);
}

// Only what a request itself names is ever sent, whatever the daemon asks for.
void Resolution::Upload(Peer& peer, const std::vector<Step*>& steps,
                        const std::vector<Digest>& digests, Connection::Patience patience) {
  std::unordered_set<Digest> wanted(digests.begin(), digests.end());
  std::unordered_set<const Headers*> visited;
  PutBlobsRequest request;
  size_t bytes = 0;
  bool changed = false;
  const auto flush = [&] {
    patience.silence =
        config_.patience + Seconds(2 + (bytes >> 18));  // A slow line is not silence.
    if (!request.blobs.empty()) peer.connection.Call(std::exchange(request, {}), patience);
    last_reply_ = Clock::now();
    bytes = 0;
  };
  const auto add = [&](const Digest& digest, std::string content) {
    if (bytes + content.size() > kUploadBytes) flush();
    bytes += content.size();
    request.blobs.push_back({digest, std::move(content)});
  };
  for (const Step* step : steps) {
    const Input& input = step->input;
    if (wanted.erase(input.action().main) != 0) add(input.action().main, input.main_text());
    if (!visited.insert(input.headers().get()).second) continue;
    for (const File& file : input.headers()->set.files) {
      if (wanted.erase(file.digest) == 0) continue;
      std::optional<std::string> content = input.Read(file);
      if (content) add(file.digest, std::move(*content));
      changed = changed || !content;
    }
  }
  flush();
  if (!changed) return;
  // A header was edited since the scan. The memo is left out, in case it is what misled us.
  workspace_.emplace("");
  for (Step* step : Pending()) {
    Guarded(step->request, [&] {
      step->input.Collect(*workspace_);
      TryLocally(*step);
    });
  }
}

}  // namespace archd::impl
