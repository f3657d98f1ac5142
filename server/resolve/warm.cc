#include "server/resolve/warm.h"

#include "common/model/record.h"

namespace archd::impl {

// Turns the namespace's recent sources into requests. Its calls may wait for the bucket.
class Warming::Loader {
 public:
  Loader(const Resolver::Parts& parts, std::string name_space, WarmRequest request)
      : store_(parts.store),
        jobs_(parts.jobs),
        name_space_(std::move(name_space)),
        request_(std::move(request)) {}

  Round Next() {
    constexpr size_t kActionsPerRound = 1000;
    if (next_ == 0) ListSources();
    Round round{.total = static_cast<uint32_t>(sources_.size() * request_.targets.size())};
    file_sets_.clear();
    for (; next_ < sources_.size() && round.request.actions.size() < kActionsPerRound; ++next_) {
      const auto& [key, metadata] = sources_[next_];
      const auto record = store_.Fetch(key);
      const auto kept = Decode<KeptAction>(record ? BodyOf(*record) : "");
      const auto file_set = record ? LoadFiles(kept, round.request) : std::nullopt;
      for (const Target& target : request_.targets) {
        if (!file_set) {
          round.failures.push_back(metadata.source + ": its files have left the store");
          continue;
        }
        Action& action = round.request.actions.emplace_back(kept.action);
        action.file_set = *file_set;
        action.spec.target = target;
        action.spec.driver = request_.driver;
        action.skip_hint = true;
      }
    }
    round.last = next_ == sources_.size();
    return round;
  }

 private:
  void ListSources() {
    const uint64_t since_ms = UnixMillis() - std::min(UnixMillis(), request_.within_seconds * 1000);
    store_.FetchRecent(name_space_, EntryKind::kActions, since_ms);
    store_.hot().Maintain();
    sources_ =
        store_.hot().List(name_space_, [&](const StoreKey& key, const EntryMetadata& metadata) {
          return key.kind == EntryKind::kActions && metadata.last_use_ms >= since_ms;
        });
  }

  // Returns the number of the source's file set in `request`.
  std::optional<uint32_t> LoadFiles(const KeptAction& kept, ResolveRequest& request) {
    const StoreKey main{name_space_, EntryKind::kBlobs, kept.action.main};
    if (!store_.hot().Has(main) && !store_.Fetch(main)) return std::nullopt;
    if (const auto found = file_sets_.find(kept.file_set); found != file_sets_.end())
      return found->second;
    const auto set = jobs_.LoadFiles(name_space_, kept.file_set);
    if (!set) return std::nullopt;
    request.file_sets.push_back(*set);
    return file_sets_[kept.file_set] = request.file_sets.size() - 1;
  }

  TieredStore& store_;
  Jobs& jobs_;
  const std::string name_space_;
  const WarmRequest request_;
  Store::Entries sources_;
  size_t next_ = 0;
  std::unordered_map<Digest, uint32_t> file_sets_;  // Of the present round.
};

Warming::Warming(Resolver& resolver, Pool& pool, Caller caller, WarmRequest request, Wake wake)
    : resolver_(resolver), pool_(pool), caller_(std::move(caller)), wake_(std::move(wake)) {
  caller_.Require(Role::kBuild, "warming the cache");
  if (request.targets.empty() || request.targets.size() > 64)
    Fail(Code::kInvalid, "name 1 to 64 targets to warm");
  loader_ = std::make_shared<Loader>(resolver.parts(), caller_.name_space.name, std::move(request));
}

bool Warming::Advance() {
  if (!round_.valid()) round_ = pool_.Post([loader = loader_] { return loader->Next(); }, wake_);
  if (!IsReady(round_)) return false;
  const Round& round = round_.get();
  if (!batch_) {
    totals_.total = round.total;
    Append(totals_.failures, round.failures);
    batch_.emplace(resolver_, caller_, round.request, wake_);
  }
  const BatchResolution::Reply reply = batch_->Next();
  for (const auto& [index, outcome] : reply.answers) {
    const Action& action = round.request.actions[index];
    if (outcome->failure) {
      totals_.failures.push_back(Format("{} for {}: {}", action.name, action.spec.target.ToString(),
                                        outcome->failure.message));
    } else {
      ++(outcome->compiled ? totals_.compiled : totals_.present);
    }
  }
  if (reply.last) {
    finished_ = round.last;
    batch_.reset();
    round_ = {};
  }
  return reply.last || !reply.answers.empty();
}

WarmReply Warming::Report() {
  WarmReply report = totals_;
  totals_.failures.clear();
  return report;
}

}  // namespace archd::impl
