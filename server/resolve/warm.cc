#include "server/resolve/warm.h"

#include "common/model/record.h"

namespace archd::impl {
namespace {

constexpr size_t kActionsPerRound = 1000;

class Warmer {
 public:
  Warmer(Resolver& resolver, Tiers& store, Jobs& jobs, const Caller& caller,
         const Sink<WarmReply>& sink)
      : resolver_(resolver), store_(store), jobs_(jobs), caller_(caller), sink_(sink) {}

  void Run(const WarmRequest& request) {
    const uint64_t since_ms = UnixMillis() - std::min(UnixMillis(), request.within_seconds * 1000);
    store_.FetchShelf(caller_.space.name, Shelf::kActions, since_ms,
                      [this] { sink_(totals_, false); });
    store_.hot().Maintain();
    const auto sources =
        store_.hot().List(caller_.space.name, [&](const StoreKey& key, const Label& label) {
          return key.shelf == Shelf::kActions && label.last_use_ms >= since_ms;
        });
    totals_.total = sources.size() * request.targets.size();
    for (const auto& [key, label] : sources) {
      const auto record = store_.Fetch(key);
      const auto kept = Decode<KeptAction>(record ? BodyOf(*record) : "");
      const std::optional<uint32_t> file_set = record ? LoadFiles(kept) : std::nullopt;
      for (const Target& target : request.targets) {
        if (!file_set) {
          totals_.failures.push_back(label.source + ": its files have left the store");
          continue;
        }
        Action& action = round_.actions.emplace_back(kept.action);
        action.file_set = *file_set;
        action.want.target = target;
        action.want.driver = request.driver;
        action.skip_hint = true;
      }
      if (round_.actions.size() >= kActionsPerRound && !Resolve()) return;
    }
    if (Resolve()) sink_(totals_, true);
  }

 private:
  std::optional<uint32_t> LoadFiles(const KeptAction& kept) {
    const StoreKey main{caller_.space.name, Shelf::kBlobs, kept.action.main};
    if (!store_.hot().Has(main) && !store_.Fetch(main)) return std::nullopt;
    if (const auto found = file_sets_.find(kept.file_set); found != file_sets_.end())
      return found->second;
    const auto set = jobs_.LoadFiles(caller_.space.name, kept.file_set);
    if (!set) return std::nullopt;
    round_.file_sets.push_back(*set);
    return file_sets_[kept.file_set] = round_.file_sets.size() - 1;
  }

  bool Resolve() {
    bool connected = true;
    resolver_.Resolve(caller_, round_, [&](const ResolveReply& reply, bool /*last*/) {
      for (const Outcome& outcome : reply.outcomes) {
        const Action& action = round_.actions[outcome.action];
        if (outcome.failure) {
          totals_.failures.push_back(Format("{} for {}: {}", action.name,
                                            action.want.target.ToString(),
                                            outcome.failure.message));
        } else {
          ++(outcome.compiled ? totals_.compiled : totals_.present);
        }
      }
      connected = sink_(totals_, false);
      totals_.failures.clear();
      return connected;
    });
    round_ = {};
    file_sets_.clear();
    return connected;
  }

  Resolver& resolver_;
  Tiers& store_;
  Jobs& jobs_;
  const Caller& caller_;
  const Sink<WarmReply>& sink_;
  ResolveRequest round_;
  std::unordered_map<Digest, uint32_t> file_sets_;
  WarmReply totals_;
};

}  // namespace

void Warm(Resolver& resolver, Tiers& store, Jobs& jobs, const Caller& caller,
          const WarmRequest& request, const Sink<WarmReply>& sink) {
  caller.Require(Role::kBuild, "warming the cache");
  if (request.targets.empty() || request.targets.size() > 64)
    Fail(Code::kInvalid, "name 1 to 64 targets to warm");
  Warmer(resolver, store, jobs, caller, sink).Run(request);
}

}  // namespace archd::impl
