// The keys of earlier compiles of a source's name, kept to say what is new about a call.
#pragma once

#include "client/launcher/call/call.h"
#include "common/model/published.h"

namespace archd::impl::launcher {

Digest HistoryKey(const Call& call);
std::string HistoryNote(const Call& call);

// How the call differs from the most similar one in `history`.
Strings CompareWithHistory(const Call& call, const std::vector<Pointer>& history);

}  // namespace archd::impl::launcher
