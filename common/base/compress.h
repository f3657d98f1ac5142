// zstd frames.
#pragma once

#include "common/base/text.h"

namespace archd::impl {

// What `bytes` has in common with `reference` takes no room; unpacking needs the same reference.
std::string Compress(std::string_view bytes, int level, std::string_view reference = {});
// Throws kInvalid for a damaged frame, or one of more than 1 GiB.
std::string Decompress(std::string_view frame, std::string_view reference = {});

}  // namespace archd::impl
