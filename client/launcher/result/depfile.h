// nvcc's dependency lists. nvcc makes them itself, in a step that no command stands for.
#pragma once

#include "client/launcher/call/nvcc_call.h"
#include "client/launcher/result/preprocessed.h"

namespace archd::impl::launcher {

// The headers that the passes entered, abstract, with a newline after each.
std::string ListDependencies(const NvccCall& call, const std::vector<Passage>& passages);

std::string FormatDepfile(const NvccCall& call, std::string_view dependencies);

}  // namespace archd::impl::launcher
