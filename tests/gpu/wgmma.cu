// One Hopper warpgroup multiply through CuTe: a 64 by 16 matrix of ones times a 16 by 8 one of twos.
#include <cuda_fp16.h>
#include <cute/arch/mma_sm90.hpp>

extern "C" __global__ void __launch_bounds__(128) multiply_sm90(float* out) {
  namespace gmma = cute::SM90::GMMA;
  __shared__ __align__(128) __half b[2048];
  for (int i = threadIdx.x; i < 2048; i += 128) b[i] = __float2half(2);
  asm volatile("fence.proxy.async;");
  __syncthreads();
  const unsigned ones = 0x3c003c00;
  const unsigned long long descriptor = (__cvta_generic_to_shared(b) & 0x3ffff) >> 4 | 8ULL << 16 | 16ULL << 32;
  float d[4] = {};
  cute::warpgroup_arrive();
  gmma::MMA_64x8x16_F32F16F16_RS<gmma::Major::K, gmma::Major::K>::fma(ones, ones, ones, ones, descriptor, d[0], d[1], d[2], d[3]);
  cute::warpgroup_commit_batch();
  cute::warpgroup_wait<0>();
  for (int i = 0; i < 4; ++i) {
    cute::warpgroup_fence_operand(d[i]);
    out[threadIdx.x * 4 + i] = d[i];
  }
}
