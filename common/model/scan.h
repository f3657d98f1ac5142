// Reads preprocessor directives without preprocessing.
#pragma once

#include "common/base/field.h"
#include "common/base/text.h"

namespace archd::impl {

struct Include {
  std::string name;
  bool angled = false;
  bool next = false;  // #include_next: may reach the name in any include folder.

  bool operator==(const Include&) const = default;
  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.name}, Field{2, m.angled}, Field{3, m.next});
  }
};

// The literal names in #include, #include_next, #import and __has_include, on both sides of every
// #if. An include computed by a macro is not seen; the daemon reports those.
std::vector<Include> ScanIncludes(std::string_view text);

// An #include, or the #if around one, that has only directives before it. The text up to its end
// can be precompiled.
struct LeadingInclude {
  size_t end = 0;
  std::string directives;  // Since the one before, without comments.
};
std::vector<LeadingInclude> LeadingIncludes(std::string_view text);

}  // namespace archd::impl
