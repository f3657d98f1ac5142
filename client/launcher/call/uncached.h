// How any part of the launcher hands a call over to plain nvcc.
#pragma once

#include "common/base/error.h"

namespace archd::impl::launcher {

enum class Reason {
  kLink,
  kNoSource,
  kNotASource,
  kUnsupportedOption,
  kShellText,
  kEscapedFileName,
  kNotNvcc,
  kCompilerNotFound,
  kUntraceable,
  kWrapperDoesMore,
  kUnknownPlan,
  kNvccRefuses,
  kNativeUnknown,
  kUnreadableInput,
  kSpecialOutput,
  kSystemError,
  kStageCutShort,
  kCompileError,
  kTimeMacro,
  kInputChanged,
  kOtherOutputs,
};

// As `archctl stats` and docs/launcher.md give it.
std::string_view ReasonName(Reason reason);

class Uncached : public Error {
 public:
  Uncached(Reason reason, std::string_view detail)
      : Error(Code::kUnsupported, Format("{} ({})", ReasonName(reason), detail)), reason_(reason) {}
  Reason reason() const { return reason_; }

 private:
  Reason reason_;
};

}  // namespace archd::impl::launcher
