// Reads preprocessor directives without preprocessing.
#pragma once

#include <tuple>

#include "common/base/text.h"

namespace archd::impl {

struct Include {
  std::string name;
  bool angled = false;
  bool next = false;  // #include_next: may reach the name in any include folder.

  bool operator==(const Include&) const = default;
  static auto Fields(auto& m) { return std::tie(m.name, m.angled, m.next); }
};

// The literal names in #include, #include_next, #import and __has_include, on both sides of every
// #if. An include computed by a macro is not seen; the daemon reports those.
std::vector<Include> ScanIncludes(std::string_view text);

// The size of the leading part of `text` that can be precompiled: directives only, up to the end
// of the last #include, or of the #if around it.
size_t LeadingIncludesSize(std::string_view text);

}  // namespace archd::impl
