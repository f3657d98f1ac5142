// Results of single device stages, for a call that missed as a whole.
#pragma once

#include "client/core/published.h"
#include "client/launcher/result/package.h"
#include "client/launcher/stages/plan.h"

namespace archd::impl::launcher {

class StageCache {
 public:
  // Without `ask_daemon`, looks only into the local cache.
  StageCache(const NvccCall& call, Published& published, DigestTable& digests, bool ask_daemon)
      : call_(call), published_(published), digests_(digests), ask_daemon_(ask_daemon) {
    published.ClearSources();
  }

  // Of a stage whose inputs exist; empty for one that is not cached apart.
  std::optional<Digest> KeyOf(const Stage& stage);
  // Writes the stage's files, if they are known.
  const StageResult* Restore(const Digest& key, const Stage& stage);
  // After the stage has run.
  void Add(const Stage& stage, StageResult result);

  // All that were restored or added.
  std::vector<StageResult>& results() { return results_; }

 private:
  struct Unpacked {
    StageResult result;
    Digest package;
  };

  const NvccCall& call_;
  Published& published_;
  DigestTable& digests_;
  const bool ask_daemon_;
  std::map<Digest, Unpacked> unpacked_;
  std::vector<StageResult> results_;
};

}  // namespace archd::impl::launcher
