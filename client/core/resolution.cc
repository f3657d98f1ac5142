#include "client/core/resolution.h"

#include "common/base/codec.h"
#include "common/base/log.h"

namespace archd::impl {
namespace {

// The linker keeps symbols, so what the units knew of them still holds. Kernels are sorted by them.
void InheritNames(const Result& unit, Result& linked) {
  for (const KernelFacts& named : unit.kernels) {
    const auto kernel =
        std::ranges::lower_bound(linked.kernels, named.symbol, {}, &KernelFacts::symbol);
    if (kernel == linked.kernels.end() || kernel->symbol != named.symbol) continue;
    if (!named.expressions.empty()) kernel->expressions = named.expressions;
    if (kernel->parameter_kinds.empty()) kernel->parameter_kinds = named.parameter_kinds;
  }
}

}  // namespace

Resolution::Resolution(const Config& config, std::vector<Request> requests, Deliver deliver)
    : config_(config),
      requests_(std::move(requests)),
      deliver_(std::move(deliver)),
      progress_(requests_.size()) {
  for (Request& request : requests_) config.Pin(request.spec);
  for (const std::string& path : config.bundles) bundles_.push_back(Bundle::Open(path));
  for (const Endpoint& endpoint : config.endpoints) peers_.emplace_back(config, endpoint);
  current_ = &peers_[0];
  workspace_.emplace(peers_[0].cache.folder());
}

bool Resolution::ResolveLocally(bool cache_only) {
  cache_only_ = cache_only;
  for (size_t request = 0; request < requests_.size(); ++request) {
    Guarded(request, [&] {
      std::vector<Input> inputs = Input::ForRequest(requests_[request], *workspace_);
      progress_[request].unfinished = inputs.size();
      for (Input& input : inputs) Begin(request, std::move(input));
    });
  }
  if (config_.offline) {
    for (Peer& peer : peers_) {
      if (std::exchange(current_, &peer) != &peer) TryAllLocally();
      UseOutdated();
    }
  }
  FailUncached();
  if (!Pending().empty()) return false;
  Settle(peers_[0]);
  return true;
}

// Does nothing unless the load may use only what is cached.
void Resolution::FailUncached() {
  if (!cache_only_ && !config_.offline) return;
  for (const Step* step : Pending()) {
    if (step->is_cached() && !config_.offline) continue;
    Conclude(
        step->request,
        Error(Code::kNotFound,
              Format("{} is not in the local cache{} for {}, and {}", step->input.shown(),
                     bundles_.empty() && !requests_[step->request].embedded ? "" : " or a bundle",
                     step->input.action().spec.target.ToString(),
                     cache_only_ ? "the load is cache-only" : "ARCHD_OFFLINE is set")));
  }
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
    std::optional<std::string> body;
    for (Digest key; (body = bundle->Get(key = step.input.Key()));) {
      Result result = DecodeInPlace(std::move(*body), &Result::image);
      NoteServed(key, result);
      if (step.input.Extend(result.absent, *workspace_)) continue;
      if (result.image.empty() || !step.input.Loads(result)) break;
      Finish(step, std::move(result), Origin::kLocal);
      return true;
    }
  }
  return false;
}

bool Resolution::TryLocally(Step& step) {
  step.outdated.reset();
  step.unchecked = step.in_fallback = false;
  if (TryBundles(step)) return true;
  LocalCache& cache = current_->cache;
  std::optional<LocalCache::Entry> entry;
  Digest key;
  while ((entry = cache.Get(key = step.input.Key())) &&
         step.input.Extend(entry->result.absent, *workspace_))
    NoteServed(key, entry->result);
  if (!entry || entry->result.image.empty() || !step.input.Loads(entry->result)) {
    step.in_fallback = current_ != &peers_.back() && peers_.back().cache.Has(key);
    return false;
  }
  const EpochFile& daemon = cache.epoch_file();
  if (entry->outdated) {
    if (!daemon.refused()) step.outdated = Outdated{key, std::move(entry->result)};
    return false;
  }
  if (!config_.offline && (daemon.due() || daemon.refused())) {
    step.unchecked = daemon.due();
    return false;
  }
  NoteServed(key, entry->result);
  Finish(step, std::move(entry->result), Origin::kLocal);
  return true;
}

void Resolution::TryAllLocally() {
  for (Step* step : Pending()) Guarded(step->request, [&] { TryLocally(*step); });
}

void Resolution::Finish(Step& step, Result result, Origin origin) {
  if (!result.log.empty()) result.log = step.input.Localize(result.log);
  if (!result.why_not_nvrtc.empty())
    result.why_not_nvrtc = step.input.Localize(result.why_not_nvrtc);
  Image& image =
      step.image.emplace(Image{std::move(result), origin, step.input.action().spec.target});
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
  if (std::exchange(progress_[request].delivered, true)) return;
  if (const auto* image = std::get_if<0>(&answer);
      image != nullptr && !requests_[request].hit_only) {
    constexpr std::array kByOrigin = {"local_hits", "shared_hits", "misses"};
    ++counts_[kByOrigin.at(std::to_underlying((*image)->origin))];
  } else if (image == nullptr && std::get<Error>(answer).code() == Code::kUnavailable) {
    ++counts_["daemon_failures"];
  }
  deliver_(request, std::move(answer));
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
    Guarded(step.request, [&] {
      Outdated entry = *std::exchange(step.outdated, std::nullopt);
      NoteServed(entry.key, entry.result);
      Finish(step, std::move(entry.result), Origin::kLocal);
    });
    used = true;
  }
  return used;
}

void Resolution::Settle(Peer& peer) {
  page_.time = UnixSeconds();
  const size_t journal_bytes = AppendJournal(peers_[0].cache.folder(), page_);
  page_.entries.clear();
  // Only the shim starts from PTX.
  const bool from_ptx = !requests_.empty() && !requests_[0].ptx.empty();
  AddCounts(peers_[0].cache.folder(), from_ptx ? FrontEnd::kShim : FrontEnd::kLibrary,
            std::exchange(counts_, {}));
  peer.cache.Settle(journal_bytes + workspace_->disk.SaveMemos());
}

}  // namespace archd::impl
