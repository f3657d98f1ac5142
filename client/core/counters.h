// What each front end has done with a local cache, for `archctl stats`.
#pragma once

#include <array>
#include <map>

#include "common/base/text.h"

namespace archd::impl {

enum class FrontEnd { kLibrary, kLauncher, kShim };
inline constexpr std::array<const char*, 3> kFrontEndNames = {"library", "launcher", "shim"};

// By name, as docs/archctl.md lists them.
using Counts = std::map<std::string, uint64_t>;
// Names with this prefix count uncached calls; the reason follows.
inline constexpr std::string_view kUncachedPrefix = "uncached: ";

// `folder` is the local cache's. Nothing here fails or waits for another process.
void AddCounts(const std::string& folder, FrontEnd front_end, const Counts& counts);
Counts ReadCounts(const std::string& folder, FrontEnd front_end);
void ClearCounts(const std::string& folder, FrontEnd front_end);

}  // namespace archd::impl
