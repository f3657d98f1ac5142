#include "client/core/resolution.h"

#include <thread>
#include <unordered_set>

#include "common/base/log.h"
#include "common/image/fatbin.h"
#include "common/model/keys.h"
#include "common/model/limits.h"
#include "common/model/record.h"

namespace archd::impl {
namespace {

constexpr size_t kUploadBytes = 4 << 20;
constexpr size_t kFilesPerCall = 200'000;
// A header that only a macro names costs two rounds: one to learn of it, one to send it.
constexpr int kMostRounds = 500;
constexpr int kMostRoundsInPlace = 8;

Digest KeyOf(const Input& input) { return RequestKey(input.source(), input.action().want); }

bool Loads(const Result& result, const Want& want) {
  return !want.driver || want.driver >= result.oldest_driver;
}

// The linker keeps symbols, so what the units knew of them still holds.
void InheritNames(const Result& unit, Result& linked) {
  for (const KernelFacts& named : unit.kernels) {
    for (KernelFacts& kernel : linked.kernels) {
      if (kernel.symbol != named.symbol) continue;
      if (!named.expressions.empty()) kernel.expressions = named.expressions;
      if (kernel.parameter_kinds.empty()) kernel.parameter_kinds = named.parameter_kinds;
    }
  }
}

}  // namespace

Resolution::Resolution(const Config& config, const std::vector<Request>& requests, Deliver deliver)
    : config_(config),
      requests_(requests),
      deliver_(std::move(deliver)),
      progress_(requests.size()) {
  for (const std::string& path : config.bundles) bundles_.push_back(Bundle::Open(path));
  for (const Endpoint& endpoint : config.endpoints) peers_.emplace_back(config, endpoint);
  workspace_.emplace(peers_[0].cache.folder());
}

bool Resolution::ResolveLocally(bool cache_only) {
  for (size_t request = 0; request < requests_.size(); ++request) {
    Guarded(request, [&] {
      std::vector<Input> inputs = Input::ForRequest(requests_[request], *workspace_);
      progress_[request].unfinished = inputs.size();
      for (Input& input : inputs) Begin(request, std::move(input));
    });
  }
  if (cache_only || config_.offline) {
    UseOutdated();
    for (const Step* step : Pending()) {
      Conclude(
          step->request,
          Error(Code::kNotFound,
                Format("{} is not in the local cache{} for {}, and {}", step->input.shown(),
                       bundles_.empty() && !requests_[step->request].embedded ? "" : " or a bundle",
                       step->input.action().want.target.ToString(),
                       cache_only ? "the load is cache-only" : "ARCHD_OFFLINE is set")));
    }
  }
  if (!Pending().empty()) return false;
  Settle(peers_[0]);
  return true;
}

void Resolution::Begin(size_t request, Input input) {
  Step& step = steps_.emplace_back(Step{request, std::move(input)});
  progress_[request].units.push_back(&step);
  TryLocally(step);
}

void Resolution::NoteServed(const Digest& key, const Result& result) const {
  if (!config_.record_folder.empty())
    ReplaceFile(JoinPath(config_.record_folder, Hex(key.bytes())), Encode(result),
                Durability::kOutput);
}

bool Resolution::TryBundles(Step& step) {
  auto bundles = bundles_;
  if (const auto& embedded = requests_[step.request].embedded) bundles.push_back(embedded);
  for (const auto& bundle : bundles) {
    while (const std::optional<std::string> body = bundle->Get(KeyOf(step.input))) {
      auto result = Decode<Result>(*body);
      NoteServed(KeyOf(step.input), result);
      if (step.input.Extend(result.absent, *workspace_)) continue;
      if (result.image.empty() || !Loads(result, step.input.action().want)) break;
      Finish(step, std::move(result), Origin::kLocal);
      return true;
    }
  }
  return false;
}

bool Resolution::TryLocally(Step& step) {
  step.outdated.reset();
  if (TryBundles(step)) return true;
  for (const Peer& peer : peers_) {
    std::optional<LocalCache::Entry> entry;
    for (Digest key; (entry = peer.cache.Get(key = KeyOf(step.input)));) {
      NoteServed(key, entry->result);
      if (!step.input.Extend(entry->result.absent, *workspace_)) break;
      step.outdated.reset();
    }
    if (!entry || entry->result.image.empty() || !Loads(entry->result, step.input.action().want))
      continue;
    if (!entry->outdated) {
      Finish(step, std::move(entry->result), Origin::kLocal);
      return true;
    }
    if (!step.outdated) step.outdated = std::move(entry->result);
  }
  return false;
}

void Resolution::Finish(Step& step, Result result, Origin origin) {
  if (!result.log.empty()) result.log = step.input.Localize(result.log);
  Image& image =
      step.image.emplace(Image{std::move(result), origin, step.input.action().want.target});
  Progress& progress = progress_[step.request];
  if (step.input.action().kind == Action::Kind::kLink) {
    for (const Step* unit : std::span(progress.units).first(progress.units.size() - 1)) {
      InheritNames(unit->image->result, image.result);
      image.result.log += unit->image->result.log;
      image.origin = std::max(image.origin, unit->image->origin);
    }
  } else if (step.input.needs_link()) {
    if (--progress.unfinished > 0) return;
    std::vector<std::pair<std::string, const Result*>> units;
    for (const Step* unit : progress.units)
      units.emplace_back(unit->input.action().name, &unit->image->result);
    return Begin(step.request, Input::ForLink(progress.units[0]->input, units));
  }
  if (Logs(Level::kInfo)) {
    Log(Level::kInfo, "image",
        {{"source", step.input.shown()},
         {"target", image.result.target.ToString()},
         {"origin", OriginName(image.origin)},
         {"toolkit", image.result.toolkit.ToString()}});
  }
  Conclude(step.request, std::make_shared<const Image>(std::move(image)));
}

void Resolution::Conclude(size_t request, Answer answer) {
  if (!std::exchange(progress_[request].delivered, true)) deliver_(request, std::move(answer));
}

void Resolution::Guarded(size_t request, const std::function<void()>& work) {
  try {
    work();
  } catch (const std::exception& error) {
    Conclude(request, AsError(error));
  }
}

std::vector<Resolution::Step*> Resolution::Pending() {
  std::vector<Step*> pending;
  for (Step& step : steps_) {
    if (!step.image && !progress_[step.request].delivered) pending.push_back(&step);
  }
  return pending;
}

bool Resolution::UseOutdated() {
  bool used = false;
  // By index, since finishing a unit appends its link.
  for (size_t i = 0; i < steps_.size(); ++i) {
    Step& step = steps_[i];
    if (step.image || !step.outdated || progress_[step.request].delivered) continue;
    Guarded(step.request,
            [&] { Finish(step, *std::exchange(step.outdated, std::nullopt), Origin::kLocal); });
    used = true;
  }
  return used;
}

void Resolution::ResolveRemotely(Deadline deadline) {
  for (Peer& peer : peers_) {
    try {
      Converse(peer, deadline);
    } catch (const std::exception& exception) {
      const Error error = AsError(exception);
      UseOutdated();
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
  last_reply_ = Clock::now();
  for (Millis pause(10); !Pending().empty();) {
    const std::vector<Step*> pending = Pending();
    const bool has_outdated = std::any_of(pending.begin(), pending.end(), [](const Step* step) {
      return step->outdated.has_value();
    });
    try {
      // The daemon speaks every second. Nobody should wait longer for what the cache holds.
      Exchange(peer, {has_outdated ? Millis(1500) : std::max<Millis>(config_.patience, Seconds(2)),
                      deadline});
    } catch (const Error& error) {
      if (error.code() != Code::kUnavailable) throw;
      if (UseOutdated()) continue;
      if (Clock::now() + pause >= std::min(deadline, last_reply_ + config_.patience)) throw;
      Log(Level::kDebug, "retrying", {{"reason", error.what()}});
      std::this_thread::sleep_for(pause);
      pause = std::min(pause * 2, Millis(320));
    }
  }
}

void Resolution::Exchange(Peer& peer, const Connection::Patience& patience) {
  ResolveRequest request;
  FileSetTable sets(request.file_sets);
  std::vector<Step*> steps;
  size_t files = 0;
  for (Step* step : Pending()) {
    if (steps.size() == limits::kBatch || files > kFilesPerCall) break;
    if (++step->rounds > kMostRounds) {
      Conclude(step->request, Error(Code::kLimit, Format("{}: no result after {} exchanges with {}",
                                                         step->input.shown(), kMostRounds,
                                                         peer.connection.endpoint().Describe())));
      continue;
    }
    const size_t known = request.file_sets.size();
    request.actions.push_back(step->input.action());
    request.actions.back().file_set = sets.IndexOf(*step->input.headers());
    if (request.file_sets.size() > known) files += request.file_sets.back().files.size();
    steps.push_back(step);
  }
  std::vector<Digest> missing;
  peer.connection.Stream(request, patience, [&](ResolveReply reply) {
    last_reply_ = Clock::now();
    peer.cache.NoteEpoch(reply.epoch);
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
    if (outcome.failure.code == Code::kUnavailable &&
        (step.rounds += kMostRounds / kMostRoundsInPlace) < kMostRounds)
      return;
    throw input.Explain(outcome.failure);
  }
  const auto record = Record::Open(outcome.record);
  std::string buffer;
  const std::string_view body = record ? record->Body(buffer) : "";
  auto result = Decode<Result>(body);
  if (result.source != input.source()) {
    Fail(Code::kInternal, "{}: {} sent a damaged record, or one for another source", input.shown(),
         peer.connection.endpoint().Describe());
  }
  const Digest key = KeyOf(input);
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
  if (const Want& want = input.action().want; !Loads(result, want)) {
    Fail(Code::kUnsupported,
         "{}: its code needs a driver for CUDA {}, and this one supports {}; update the driver",
         input.shown(), result.oldest_driver.ToString(), want.driver.ToString());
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

void Resolution::Settle(Peer& peer) {
  page_.time = UnixSeconds();
  const size_t journal_bytes = AppendJournal(peers_[0].cache.folder(), page_);
  page_.entries.clear();
  peer.cache.Settle(journal_bytes + workspace_->disk.SaveMemos());
}

}  // namespace archd::impl
