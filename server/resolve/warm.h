// Builds stored sources for targets that no client has asked for yet.
#pragma once

#include "server/resolve/resolver.h"

namespace archd::impl {

void Warm(Resolver& resolver, Tiers& store, Jobs& jobs, const Caller& caller,
          const WarmRequest& request, const Sink<WarmReply>& sink);

}  // namespace archd::impl
