// An nvcc that is a wrapper, such as a script that sets a variable and then runs the real one.
#pragma once

#include "common/base/text.h"

namespace archd::impl::launcher {

struct WrapperEnd {
  int status = 0;
  bool ran_nvcc = false;
};

// Runs the wrapper as the build would have. Each real nvcc that it starts turns into a new
// launcher, with the final arguments and environment. This process may become the wrapper, and
// then the call does not return. Throws kInternal if the wrapper does not start.
WrapperEnd RunNvccWrapper(const std::string& wrapper, const Strings& words);

}  // namespace archd::impl::launcher
