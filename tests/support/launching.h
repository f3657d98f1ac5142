// What the tests of archd-nvcc start from.
#pragma once

#include "tests/support/fixture.h"

namespace archd::impl::test {

struct Launched {
  Output output;
  Json counts;  // Of this call alone.

  // "local hit", "shared hit", "miss", or the reason for which it was not cached.
  std::string how() const;
};

// Runs `command`, in `folder` if that is given.
Output RunIn(const std::string& folder, Strings command, const Strings& environment = {});
// Counts what the launchers that `command` starts do.
Launched CountLaunches(const std::string& folder, const Strings& command,
                       const Strings& environment = {});
// `arguments` are separated by spaces.
Strings NvccCommand(std::string_view arguments, bool launched = true);

inline Launched Launch(std::string_view arguments, const Strings& environment = {}) {
  return CountLaunches("", NvccCommand(arguments), environment);
}
inline Launched LaunchIn(const std::string& folder, std::string_view arguments,
                         const Strings& environment = {}) {
  return CountLaunches(folder, NvccCommand(arguments), environment);
}

// The same with another nvcc.
Launched LaunchWith(const std::string& nvcc, std::string_view arguments,
                    const Strings& environment = {});

// Every toolkit takes it, whatever the machine's default compiler is.
inline constexpr const char* kSystemGxx = "/usr/bin/g++";
// The program behind the toolkit's bin/nvcc, which may be a script.
std::string RealNvcc();
// Makes `folder` the toolkit, by links, with a bin of its own in which nvcc is the real one.
std::string LinkedToolkit(const std::string& folder);

// The values of the ValueKernels in a compiler's output: "7", or "1 2".
std::string ValuesIn(const std::string& path);

}  // namespace archd::impl::test
