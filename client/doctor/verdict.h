// What the driver does with a fatbin.
#pragma once

#include "client/doctor/code.h"

namespace archd::impl {

// A device and its driver.
struct Host {
  std::string name;  // May be empty.
  uint32_t sm = 0;
  CudaVersion driver;      // If 0.0, new enough for everything.
  bool force_jit = false;  // CUDA_FORCE_PTX_JIT.
  bool no_jit = false;     // CUDA_DISABLE_PTX_JIT.
};

// From best to worst.
enum class Runs { kNatively, kAfterJit, kUnknown, kNotGuaranteed, kNo };

enum class Cause {
  kNone,
  kNoImage,       // Error 209.
  kPtxTooNew,     // Error 222.
  kCubinTooNew,   // From a toolkit of a newer major version than the driver.
  kCompression,   // Error 200.
  kConcatenated,  // The driver is too old to see the code that fits.
  kJitDisabled,   // Error 223.
  kTegra,
  kUnknownFormat,  // A newer toolkit wrote something that archd cannot read.
  kTrap,           // It loads, and a CUTLASS kernel in it only traps.
};

struct Verdict {
  Runs runs = Runs::kNo;
  Cause cause = Cause::kNoImage;
  const FatbinEntry* entry = nullptr;  // The one that the driver takes, or stumbles over.
  CudaVersion needed_driver;
};

// `toolkit_of` tells which toolkit wrote a cubin; it is asked only where that could matter.
Verdict Judge(const Fatbin& fatbin, const Host& host,
              const std::function<CudaVersion(const FatbinEntry&)>& toolkit_of);

// The same for a fatbin that may have been linked from `units`. It unpacks nothing, and so takes
// cubins to be of a toolkit that the driver knows.
Verdict JudgeLinked(const Fatbin& fatbin, const std::vector<Fatbin>& units, const Host& host);

}  // namespace archd::impl
