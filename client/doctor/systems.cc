#include "client/doctor/systems.h"

#include <algorithm>
#include <array>

#include "client/doctor/gpus.h"
#include "common/base/files.h"

namespace archd::impl {
namespace {

struct Mark {
  System system;
  std::string_view text;
};
constexpr auto kMarks = std::to_array<Mark>({
    {System::kTinyCudaNn, "_ZN4tcnn"},
    {System::kTvm, "tvm_ffi_library_bin"},
    {System::kTvm, "tvm_ffi__library_bin"},
    {System::kTvm, "__tvm_dev_mblob"},
    {System::kPyTorch, "libc10.so"},
    {System::kKokkos, "Kokkos::Cuda::initialize ERROR"},
    {System::kKokkos, "_ZN6Kokkos4Impl"},
    {System::kModernGpu, "_ZN4mgpu"},
    {System::kCutlass, "_ZN7cutlass6Kernel"},
    {System::kCutlass, "_ZN7cutlass7Kernel2"},
    {System::kCutlass, "_ZN7cutlass13device_kernel"},
});

std::string Spell(const std::vector<Target>& targets, std::string_view separator,
                  const auto& spell) {
  Strings words;
  for (const Target& target : targets) words.push_back(spell(target));
  return Join(words, separator);
}

// A list with semicolons needs quotes in a shell.
std::string Quoted(const std::string& list) {
  return list.contains(';') ? "\"" + list + "\"" : list;
}

std::string KokkosFlag(const Target& target) {
  return Format("-DKokkos_ARCH_{}{}=ON", Upper(GenerationName(target.sm)), target.sm);
}

}  // namespace

const char* SystemName(System system) {
  constexpr std::array<const char*, 9> kNames = {"NVIDIA library", "tiny-cuda-nn", "TVM",
                                                 "PyTorch",        "Kokkos",       "moderngpu",
                                                 "CUTLASS",        "CMake",        "nvcc"};
  return kNames.at(static_cast<size_t>(system));
}

System Recognize(std::string_view file_name, std::span<const std::string_view> texts) {
  for (const std::string_view library :
       Split("cublas cudnn cufft curand cusolver cusparse cutensor cudss cufile npp nvjpeg nvinfer "
             "nccl nvshmem cudadevrt",
             " ")) {
    if (std::string_view name = NameOf(file_name);
        Consume(name, "lib") && name.starts_with(library))
      return System::kNvidia;
  }
  for (const Mark& mark : kMarks) {
    for (const std::string_view text : texts) {
      if (ScanFor(text, mark.text)) return mark.system;
    }
  }
  return System::kCMake;
}

std::string BuildSetting(System system, const std::vector<Target>& targets) {
  const auto number = [](const Target& target) { return target.Number(); };
  switch (system) {
    case System::kCutlass:
      return "-DCUTLASS_NVCC_ARCHS=" + Quoted(Spell(targets, ";", [](Target target) {
               if (target.sm >= 90)
                 target.suffix = Target::Suffix::kExact;  // Or its newest kernels trap.
               return target.Number();
             }));
    case System::kKokkos:
      return Spell(targets, ", and a second build with ", KokkosFlag);
    case System::kTinyCudaNn:
      return "TCNN_CUDA_ARCHITECTURES=" + Quoted(Spell(targets, ";", [](const Target& target) {
               return std::to_string(target.sm);
             }));
    case System::kTvm:
      return Spell(targets, ", and a second build with ", [](const Target& target) {
        return Format(R"(Target({{"kind": "cuda", "arch": "{}"}}))", target.ToString());
      });
    case System::kPyTorch:
      return "TORCH_CUDA_ARCH_LIST=" + Quoted(Spell(targets, ";", [](const Target& target) {
               return Target::Device(target.sm).ToString() +
                      (target.suffix == Target::Suffix::kExact ? "a" : "");
             }));
    case System::kCMake:
      return "-DCMAKE_CUDA_ARCHITECTURES=" + Quoted(Spell(targets, ";", number));
    default:
      return Spell(targets, " ", [](const Target& target) {
        return Format("-gencode arch=compute_{0},code=sm_{0}", target.Number());
      });
  }
}

std::string ToolkitRange(const std::vector<Target>& targets, const CudaVersion& driver) {
  constexpr CudaVersion kNoBound{UINT32_MAX, 0};
  CudaVersion first;
  // A cubin loads on any driver of its toolkit's major version.
  CudaVersion last = driver && driver.major < 13
                         ? CudaVersion{driver.major, driver.major == 12 ? 9U : 8U}
                         : kNoBound;
  for (const Target& target : targets) {
    first = std::max(first, FirstToolkit(target));
    if (const CudaVersion bound = LastToolkit(target.sm)) last = std::min(last, bound);
  }
  if (first > last)
    return Format(
        "CUDA {} or newer, after updating the driver or leaving the older GPUs to another build",
        first.ToString());
  if (last == kNoBound)
    return first > CudaVersion{12, 0} ? Format("CUDA {} or newer", first.ToString()) : "";
  return first > CudaVersion{12, 0} ? Format("CUDA {} to {}", first.ToString(), last.ToString())
                                    : Format("CUDA {} or older", last.ToString());
}

}  // namespace archd::impl
