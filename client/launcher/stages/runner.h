// Runs the stages of a plan as actions, side by side where that is allowed.
#pragma once

#include "client/launcher/stages/plan.h"
#include "client/launcher/stages/signals.h"
#include "common/action/action_cache.h"
#include "common/action/executor.h"

namespace archd::impl::launcher {

struct StageServices {
  Executor& executor;
  ActionCache& cache;
  DigestTable& digests;
  const HeldSignals& signals;
};

// One for each stage, up to the first that failed. Throws if plain nvcc is to try.
std::vector<ToolRun> RunStages(const NvccCall& call, const StagePlan& plan,
                               const StageServices& services);

}  // namespace archd::impl::launcher
