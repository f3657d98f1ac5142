#include "client/launcher/call/uncached.h"

#include <array>
#include <utility>

namespace archd::impl::launcher {

std::string_view ReasonName(Reason reason) {
  using enum Reason;
  static constexpr auto kNames = std::to_array<std::pair<Reason, std::string_view>>({
      {kLink, "link"},
      {kNoSource, "no source file"},
      {kNotASource, "not a source file"},
      {kUnsupportedOption, "unsupported option"},
      {kShellText, "text for the shell"},
      {kEscapedFileName, "file name with an escape"},
      {kNotNvcc, "compiler is not nvcc"},
      {kCompilerNotFound, "compiler not found"},
      {kUntraceable, "compiler cannot be traced"},
      {kWrapperDoesMore, "wrapper does more than run the compiler"},
      {kUnknownPlan, "unknown plan"},
      {kNvccRefuses, "nvcc refuses the call"},
      {kNativeUnknown, "native target unknown"},
      {kUnreadableInput, "unreadable input"},
      {kSpecialOutput, "output is not a plain file"},
      {kSystemError, "file or system error"},
      {kStageCutShort, "stage was cut short"},
      {kCompileError, "compile error"},
      {kTimeMacro, "time macro"},
      {kInputChanged, "input changed during the compile"},
      {kOtherOutputs, "compiler writes other files"},
  });
  static_assert(kNames.back().first == static_cast<Reason>(kNames.size() - 1));
  return kNames.at(std::to_underlying(reason)).second;
}

}  // namespace archd::impl::launcher
