// The status page and the Prometheus text.
#pragma once

#include "server/auth/tokens.h"
#include "server/status/metrics.h"

namespace archd::impl {

// Without a `viewer`, only health and sums. With one, also what that viewer's namespace may see.
std::string RenderPage(const Status& status, const Caller* viewer);

// Sums only: no label holds anything that a client chose.
std::string RenderMetrics(const Status& status);

}  // namespace archd::impl
