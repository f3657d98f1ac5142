// The build systems that doctor knows, and how each is told which GPUs to build for.
#pragma once

#include "common/model/target.h"

namespace archd::impl {

// In the order in which they are tried: tiny-cuda-nn uses CUTLASS and PyTorch, and so on.
enum class System {
  kNvidia,
  kTinyCudaNn,
  kTvm,
  kPyTorch,
  kKokkos,
  kModernGpu,
  kCutlass,
  kCMake,
  kNvcc
};
inline constexpr auto kBuildSystems = {System::kCMake,      System::kNvcc,   System::kPyTorch,
                                       System::kCutlass,    System::kKokkos, System::kModernGpu,
                                       System::kTinyCudaNn, System::kTvm};

const char* SystemName(System system);

// By a file's name and by `texts`, which are its strings and its kernels' symbols. kCMake if
// nothing is recognised.
System Recognize(std::string_view file_name, std::span<const std::string_view> texts);

// What to set so that a build covers `targets`.
std::string BuildSetting(System system, const std::vector<Target>& targets);

// "CUDA 12.9 or older", for the toolkits that build all of `targets` and whose code `driver`
// loads; empty if any will do.
std::string ToolkitRange(const std::vector<Target>& targets, const CudaVersion& driver);

}  // namespace archd::impl
