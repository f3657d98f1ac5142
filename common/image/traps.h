// Built without the "a" features that it needs, a CUTLASS or CuTe kernel compiles without a word,
// to a message and a trap.
#pragma once

#include <string_view>

namespace archd::impl {

// Whether a cubin or PTX holds such a message.
bool HasCutlassTrap(std::string_view code);

}  // namespace archd::impl
