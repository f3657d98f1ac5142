// The keys of earlier compiles of a source's name, kept to say what is new about a call.
#pragma once

#include "client/launcher/call/nvcc_call.h"
#include "common/model/published.h"

namespace archd::impl::launcher {

// The note of each pointer under the HistoryKey, before zstd.
struct History {
  std::vector<KeyField> fields;

  static void Fields(auto& m, auto visit) { visit(Field{1, m.fields}); }
};

Digest HistoryKey(const NvccCall& call);
std::string HistoryNote(const NvccCall& call);

// How the call differs from the most similar one in `history`.
Strings CompareWithHistory(const NvccCall& call, const std::vector<Pointer>& history);

}  // namespace archd::impl::launcher
