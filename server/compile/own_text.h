// Tells the user's own text from NVIDIA's libraries that were sent along with it.
#pragma once

#include "server/compile/task.h"
#include "server/worker/vocabulary.h"

namespace archd::impl {

// Of the main file `text`, the macros and kernel names of the request, and every header but those
// of CUTLASS and CCCL. These are written for both compilers, like the toolkit's own headers.
Vocabulary OwnVocabulary(const Task& task, std::string_view text);

}  // namespace archd::impl
