// Runs a wrapper under the catcher (catcher.h), to learn which compiler it starts, and how.
#pragma once

#include "common/base/process.h"

namespace archd::impl {

// What a wrapper's process needs in order to be caught. It must outlive that process.
class Catcher {
 public:
  // Throws kInternal.
  Catcher();

  // Becomes the wrapper `arguments[0]`, whose nvcc becomes `launcher`. There is no report. Returns
  // if that cannot be done.
  static void Exec(const Strings& arguments, std::string_view launcher);

  // `mode` is kLauncherVariable or kMarkerVariable.
  Strings AddTo(Strings environment, const char* mode, std::string_view value) const;
  std::string Report() const { return ReadFromStart(report_); }

 private:
  Fd report_ = MemoryFile();
  Fd library_file_;
  std::string library_;
};

// A call of a real compiler.
struct Invocation {
  Strings arguments;  // The first is the compiler's absolute path.
  Strings environment;
  Strings wrappers;  // The scripts and programs that ran before it.
  std::string out;   // What those printed.
  std::string err;
};

// The compiler does no work: it exits as soon as it has reported. Several probes can run at once.
class WrapperProbe {
 public:
  // `marker` is one of the `arguments`, by which the call is told from others of the wrapper's.
  WrapperProbe(Strings arguments, Strings environment, std::string_view marker);
  WrapperProbe(const WrapperProbe&) = delete;
  ~WrapperProbe();

  // Throws kUnsupported, with the reason, unless running the invocation is all that the wrapper
  // would have done from there on.
  Invocation Finish();

 private:
  const std::string wrapper_;
  const Catcher catcher_;
  const Fd out_ = MemoryFile();
  const Fd err_ = MemoryFile();
  pid_t process_;
};

}  // namespace archd::impl
