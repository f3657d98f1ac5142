// One call, answered from the caches or compiled for them.
#pragma once

#include "client/core/counters.h"
#include "client/core/published.h"
#include "client/launcher/call/nvcc_call.h"
#include "client/launcher/call/uncached.h"
#include "client/launcher/result/package.h"

namespace archd::impl::launcher {

// What all the compiles of a launcher share.
struct Context {
  explicit Context(const Config& config)
      : base_folder(config.base_folder),
        published(config),
        digests(published.folder().empty() ? "" : published.folder() + "/digests") {}

  // Counts and logs the cause, and returns its kind.
  Reason CountUncached(const std::exception& cause);
  // For `archctl explain`. `source` is empty for a call that was not understood.
  void RecordMiss(const std::string& source, std::string verdict, Strings reasons) const;

  std::string base_folder;
  Published published;
  DigestTable digests;
  Counts counts;
};

// The output and the depfile are written by then.
struct Answer {
  int status = 0;
  std::string notices;
  Messages messages;
};

// Empty on a miss, for which `reasons` then has what is known.
std::optional<Answer> LookUp(const NvccCall& call, Context& context, Strings& reasons);
// Throws if plain nvcc is to try.
Answer Compile(NvccCall& call, Context& context, Strings reasons);

}  // namespace archd::impl::launcher
