// C = A * B for square row-major matrices, by CUTLASS. Its headers come from the program's -I.
#include <cutlass/epilogue/thread/linear_combination.h>
#include <cutlass/gemm/kernel/default_gemm.h>
#include <cutlass/gemm/threadblock/threadblock_swizzle.h>

namespace gemm = cutlass::gemm;
using Layout = cutlass::layout::RowMajor;

using Gemm = gemm::kernel::DefaultGemm<
    float, Layout, 1, float, Layout, 1, float, Layout, float, cutlass::arch::OpClassSimt,
    cutlass::arch::Sm50, gemm::GemmShape<128, 128, 8>, gemm::GemmShape<32, 64, 8>,
    gemm::GemmShape<1, 1, 1>, cutlass::epilogue::thread::LinearCombination<float, 1>,
    gemm::threadblock::GemmIdentityThreadblockSwizzle<>, 2, false,
    cutlass::arch::OpMultiplyAdd>::GemmKernel;

// A block computes a tile of 128 by 128.
__global__ void __launch_bounds__(Gemm::kThreadCount) multiply(float* a, float* b, float* c, int size) {
  __shared__ Gemm::SharedStorage storage;
  const int tiles = (size + 127) / 128;
  const Gemm::Params params({size, size, size}, {tiles, tiles, 1}, {a, size}, {b, size}, {c, size},
                            {c, size}, {1.0f, 0.0f});
  Gemm()(params, storage);
}
