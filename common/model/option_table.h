// What archd does with each compiler option.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace archd::impl {

struct OptionRule {
  enum Arity {
    kFlag,
    kValue,   // -std=c++17, -std c++17.
    kJoined,  // The same, and -DX.
  };
  enum Treatment {
    kBoth,         // Given to either compiler.
    kNvrtcIfUsed,  // NVRTC needs telling; nvcc does so anyway.
    kNvccIfUsed,   // The reverse.
    kForcesNvrtc,
    kForcesNvcc,
    kWholeNvcc,   // Forces nvcc, which also runs ptxas, since only it knows what to tell that.
    kTranslated,  // archd carries it out itself.
    kDropped,
    kRefused,
  };

  std::string_view names;  // Space-separated; the first is canonical.
  Arity arity;
  Treatment treatment;
  std::string_view note = {};    // Why it is dropped or refused, or what it becomes.
  std::string_view values = {};  // Space-separated, if only these are valid.
};

// By any of its names; null if there is none.
const OptionRule* FindRule(std::string_view name);

// The table as Markdown.
std::string DescribeOptions();

// The options of ptxas that -Xptxas may pass: none of them names a file or changes the target.
bool IsSafePtxasOption(std::string_view name);
// Whether a host compiler's option changes the language, and so what nvcc's preprocessor defines.
bool IsHostLanguageOption(std::string_view option);
// Whether a host compiler's option has no bearing on device code.
bool IsHostOnlyOption(std::string_view option);

}  // namespace archd::impl
