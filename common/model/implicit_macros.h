// Macros that no -D defines, and whose values still depend on the request: those of the clock, and
// those that a host compiler's option defines, as -fopenmp does _OPENMP.
//
// Few sources read them. For the others, SOURCE_DATE_EPOCH and such options stay out of the key,
// and do not rule out NVRTC.
#pragma once

#include <cstdint>
#include <string_view>

namespace archd::impl {

// A bit for each group of related macros.
using MacroGroups = uint32_t;
inline constexpr MacroGroups kClockMacros = 1;

// The groups of which `text` spells a macro anywhere, also in a comment.
MacroGroups ImplicitMacrosIn(std::string_view text);
// The groups that an option of the host compiler changes.
MacroGroups ImplicitMacrosOf(std::string_view host_option);

}  // namespace archd::impl
