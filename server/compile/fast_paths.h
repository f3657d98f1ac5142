// The ways in which the daemon makes a compile or a load faster than the plain one.
#pragma once

#include <array>
#include <bitset>
#include <string_view>

namespace archd::impl {

enum FastPath : size_t { kPrecompiledHeaders, kLateMacros, kPruning };
inline constexpr auto kFastPathNames =
    std::to_array<std::string_view>({"precompiled-headers", "late-macros", "pruning"});
using FastPaths = std::bitset<kFastPathNames.size()>;

}  // namespace archd::impl
