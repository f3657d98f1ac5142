// Builds stored sources for targets that no client has asked for yet.
#pragma once

#include "server/resolve/batch_resolution.h"

namespace archd::impl {

// One call of Warm. Like a BatchResolution it never waits: it reads the store on `pool`.
class Warming {
 public:
  // Throws kDenied or kInvalid.
  Warming(Resolver& resolver, Pool& pool, Caller caller, WarmRequest request, Wake wake);

  // Says whether there is news.
  bool Advance();
  bool finished() const { return finished_; }
  // The totals so far, and the failures since the last report.
  WarmReply Report();

 private:
  class Loader;
  // Some of the sources, for all targets.
  struct Round {
    ResolveRequest request;
    uint32_t total = 0;  // Of the actions in all rounds.
    Strings failures;
    bool last = false;
  };

  Resolver& resolver_;
  Pool& pool_;
  const Caller caller_;
  const Wake wake_;
  std::shared_ptr<Loader> loader_;
  std::shared_future<Round> round_;
  std::optional<BatchResolution> batch_;
  WarmReply totals_;
  bool finished_ = false;
};

}  // namespace archd::impl
