// Where NVRTC accepts a source, and gives it another meaning than nvcc does.
#pragma once

#include "server/compile/own_text.h"

namespace archd::impl {

// Why the two might differ on this task; empty if they cannot. They differ only in what a source
// has to name, so this goes by its words, and errs on the side of nvcc.
std::string PossibleDifference(const Task& task, const Vocabulary& own);

// NVRTC passes over #pragma push_macro and pop_macro, so it is no stand-in for nvcc there.
bool UsesMacroStack(const Vocabulary& own);

// Whether the code could hold the time of the compile.
bool ReadsClock(const Vocabulary& own);

// The macros that both compilers define alike, of those that either one defines by itself.
inline constexpr std::string_view kCommonMacros =
    "__cplusplus __CUDACC__ __CUDACC_VER_MAJOR__ __CUDACC_VER_MINOR__ __CUDACC_VER_BUILD__ "
    "__CUDA_ARCH__ __CUDA_ARCH_LIST__ __CUDA_ARCH_SPECIFIC__ __CUDA_ARCH_FAMILY_SPECIFIC__ "
    "__CUDA_ARCH_FEAT_SM90_ALL __CUDA_ARCH_FEAT_SM100_ALL __CUDA_ARCH_FEAT_SM120_ALL __global__ "
    "__device__ __host__ __shared__ __constant__ __managed__ __forceinline__ __launch_bounds__ "
    "__align__ __cluster_dims__ __maxnreg__ __grid_constant__";

}  // namespace archd::impl
