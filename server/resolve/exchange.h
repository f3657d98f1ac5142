// Keeps what clients publish, and hands it to others. Kernels are never served from here.
#pragma once

#include "server/resolve/resolver.h"

namespace archd::impl {

// Thread-safe.
class Exchange {
 public:
  Exchange(Tiers& store, Metrics& metrics) : store_(store), metrics_(metrics) {}

  void Lookup(const Caller& caller, const LookupRequest& request, uint64_t epoch,
              const Sink<LookupReply>& sink);
  void Publish(const Caller& caller, const PublishRequest& request);

 private:
  std::optional<Label> LabelOf(const Caller& caller, const PublishRequest& request);

  Tiers& store_;
  Metrics& metrics_;
};

}  // namespace archd::impl
