// How any part of the launcher hands a call over to plain nvcc.
#pragma once

#include "common/base/error.h"

namespace archd::impl::launcher {

class Uncached : public Error {
 public:
  // `reason` is one of a few fixed phrases, by which calls are counted.
  Uncached(const char* reason, std::string_view detail)
      : Error(Code::kUnsupported, Format("{} ({})", reason, detail)), reason_(reason) {}
  const char* reason() const { return reason_; }

 private:
  const char* reason_;
};

}  // namespace archd::impl::launcher
