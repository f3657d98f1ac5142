// What archd does with each option of nvcc and NVRTC, in the launcher and in a kernel's request.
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
  // What archd-nvcc does with a call that has the option.
  enum InLauncher {
    kCached,
    kLinkOnly,
    kUncached,  // It links, runs, prints, writes other files, or moves nvcc's parts.
    kNotNvccs,  // To nvcc, it is at most an option of the host compiler.
  };
  // What becomes of the option in a kernel's request.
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
    kUnlisted,  // Like an option that the table lacks. These rules come last.
  };

  std::string_view canonical_name() const { return names.substr(0, names.find(' ')); }
  // For one of the `names`: "--include-path" gives "-I".
  std::string_view ShortName(std::string_view spelling) const;

  std::string_view names;  // Space-separated. A long name is followed by its short one.
  Arity arity;
  InLauncher in_launcher;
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
