// Turns finished code into the facts of a result.
#pragma once

#include "server/worker/tools.h"

namespace archd::impl {

// Fills in the kernels, the variables and what the code needs of a driver, and takes the
// assembler's statistics out of the log. Throws kCompile for a name that is no kernel.
void Inspect(const WorkerJob& job, const Recipe& recipe, const Translation& code, Result& result);

}  // namespace archd::impl
