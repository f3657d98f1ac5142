// Reads what the preprocessor wrote.
#pragma once

#include "common/base/text.h"

namespace archd::impl::launcher {

// A line marker, and the text up to the next.
struct Passage {
  std::string_view file;
  bool enters = false;  // The file starts here.
  bool is_system = false;
  std::string_view text;
};

// Throws Uncached for a file name with an escape in it.
std::vector<Passage> ReadPassages(std::string_view preprocessed);

}  // namespace archd::impl::launcher
