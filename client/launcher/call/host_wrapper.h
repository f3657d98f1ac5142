// A host compiler that is a wrapper, such as a script that adds options and then runs GCC.
//
// It may treat each call differently, and differently each time. So a manifest lists the calls that
// nvcc makes of it, and every hit makes them again, up to the start of the real compiler.
#pragma once

#include <list>
#include <map>

#include "client/launcher/call/path_remapper.h"
#include "common/base/codec.h"
#include "common/model/digest_table.h"
#include "common/wrapper/probe.h"

namespace archd::impl::launcher {

struct NvccCall;

// Paths are abstract, also those of temporary files and of the output.
struct WrapperCalls {
  Strings commands;   // The arguments of each, with a NUL after every one.
  Strings variables;  // What nvcc adds to the environment.

  static void Fields(auto& m, auto visit) { visit(Field{1, m.commands}, Field{2, m.variables}); }
};

// All of a compile's calls, made side by side. `call` must outlive it.
class WrapperRun {
 public:
  // `commands` start with the wrapper, and have their temporary files in `scratch`.
  static WrapperCalls Describe(const NvccCall& call, const std::vector<Strings>& commands,
                               const Strings& environment, const std::string& scratch);

  // Starts them. Without `scratch`, they get a folder of their own.
  WrapperRun(const NvccCall& call, const WrapperCalls& calls, std::string scratch = "");

  struct Outcome {
    std::vector<Invocation> invocations;
    Strings added_options;  // What the wrapper added to any of the calls.
    Digest digest;          // Of all that decides what those invocations do.
  };
  // Waits for them, once. Throws Uncached.
  const Outcome& Finish(DigestTable& digests);

 private:
  struct Probe {
    Probe(const Strings& words, const Strings& environment);

    Strings given;
    std::string output;
    std::optional<FileStamp> output_before;
    WrapperProbe running;
  };

  const NvccCall& call_;
  std::optional<TemporaryTree> own_scratch_;
  std::string scratch_;
  std::list<Probe> probes_;
  std::optional<Outcome> outcome_;
};

}  // namespace archd::impl::launcher
