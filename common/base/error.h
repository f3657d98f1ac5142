// The one error type.
#pragma once

#include <cerrno>
#include <stdexcept>
#include <system_error>

#include "common/base/text.h"

namespace archd::impl {

// The values are those of `archd_status` and of `Failure.Code` on the wire.
enum class Code : uint32_t {
  kOk = 0,
  kInvalid = 1,      // Wrong usage or unreadable input.
  kCompile = 2,      // The compiler or linker rejected the source.
  kUnsupported = 3,  // No toolkit, target or driver can do this.
  kNotFound = 4,     // No such kernel or variable, or not cached where compiling is ruled out.
  kUnavailable = 5,  // The daemon cannot be reached; worth another try.
  kDenied = 6,
  kLimit = 7,
  kDeadline = 8,
  kNoDevice = 9,
  kDriver = 10,
  kInternal = 11,  // A crashed compiler, a full disk, a bug.
};

class Error : public std::runtime_error {
 public:
  Error(Code code, const std::string& message) : std::runtime_error(message), code_(code) {}
  Code code() const { return code_; }

 private:
  Code code_;
};

template <class... Args>
[[noreturn]] void Fail(Code code, std::format_string<Args...> format, Args&&... args) {
  throw Error(code, Format(format, std::forward<Args>(args)...));
}

// Like Fail, and appends what `errno` says.
template <class... Args>
[[noreturn]] void FailErrno(Code code, std::format_string<Args...> format, Args&&... args) {
  const int number = errno;
  Fail(code, "{}: {}", Format(format, std::forward<Args>(args)...),
       std::generic_category().message(number));
}

// Any exception as an Error; foreign ones are kInternal.
inline Error AsError(const std::exception& exception) {
  const auto* error = dynamic_cast<const Error*>(&exception);
  return error != nullptr ? *error : Error(Code::kInternal, exception.what());
}

}  // namespace archd::impl
