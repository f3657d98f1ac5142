// The run of ptxas that a job needs, as an action.
#pragma once

#include "common/action/action_cache.h"
#include "common/action/executor.h"
#include "server/worker/job.h"

namespace archd::impl {

// Its arguments are in nvcc's order, so that an equal stage of the launcher has the same key.
ToolAction PtxasAction(const std::string& ptxas, const Digest& digest, const WorkerJob& job);

// Makes the action's folder, and removes it. `cache` may be null.
Assembly Assemble(const ToolAction& action, std::string_view ptx, Executor& executor,
                  ActionCache* cache, const std::stop_token& stop);

}  // namespace archd::impl
