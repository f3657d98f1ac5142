#include <cuda_fp16.h>
#include <mma.h>
#ifndef SALT
#define SALT 0
#endif
using namespace nvcuda::wmma;
extern "C" __global__ void wmma_tile(const __half* a, const __half* b, float* c, int k, float gain) {
  fragment<matrix_a, 16, 16, 16, __half, row_major> left;
  fragment<matrix_b, 16, 16, 16, __half, col_major> right;
  fragment<accumulator, 16, 16, 16, float> sum;
  fill_fragment(sum, 0.0f);
  for (int at = 0; at < k; at += 16) {
    load_matrix_sync(left, a + blockIdx.y * 16 * k + at, k);
    load_matrix_sync(right, b + blockIdx.x * 16 * k + at, k);
    mma_sync(sum, left, right, sum);
  }
  for (int i = 0; i < sum.num_elements; ++i) sum.x[i] = sum.x[i] * gain + SALT;
  store_matrix_sync(c + (blockIdx.y * gridDim.x + blockIdx.x) * 256, sum, 16, mem_row_major);
}
