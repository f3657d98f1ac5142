// Runs the stages of a plan under the tracer, side by side where that is allowed.
#pragma once

#include "client/launcher/stages/signals.h"
#include "client/launcher/stages/stage_cache.h"

namespace archd::impl::launcher {

struct StageRun {
  enum class State { kWaiting, kReady, kRunning, kDone, kFailed };

  State state = State::kWaiting;
  int status = 0;
  Messages messages;
  std::string trace;
  uint64_t millis = 0;
  bool restored = false;
};

// One for each stage, up to the first that failed. `is_own` is as for Inputs. Throws Uncached.
std::vector<StageRun> RunStages(const NvccCall& call, StagePlan& plan, StageCache& cache,
                                const std::function<bool(std::string_view)>& is_own,
                                const HeldSignals& signals);

}  // namespace archd::impl::launcher
