// A log of a few megabytes, to which many processes append.
#pragma once

#include "common/base/text.h"

namespace archd::impl {

// Returns the bytes written; 0 on any failure.
size_t AppendPage(const std::string& path, std::string_view page);
// Oldest first.
Strings ReadPages(const std::string& path);

}  // namespace archd::impl
