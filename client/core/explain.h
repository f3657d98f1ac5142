// Says why a request missed, by comparing it with the one before.
#pragma once

#include "client/core/config.h"
#include "client/core/request.h"

namespace archd::impl {

// The latest miss of each of the `limit` sources that missed last. With `launched_file`, only
// the launcher's of that file.
std::string ExplainRecent(const Config& config, size_t limit,
                          const std::string& launched_file = "");

// Whether `request` would miss now and why, then why it last did. What it leaves unset is taken
// from that last time. With `with_key`, also lists the fields of its key. Empty if there is no
// last time and no target.
std::string ExplainRequest(const Config& config, Request request, bool with_key);

}  // namespace archd::impl
