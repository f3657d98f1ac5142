#include <cuda/atomic>
#include <cuda/std/array>
#ifndef SALT
#define SALT 0
#endif
extern "C" __global__ void histogram(const unsigned char* bytes, int count, unsigned* bins) {
  __shared__ cuda::std::array<unsigned, 256> own;
  own[threadIdx.x] = 0;
  __syncthreads();
  for (int i = blockIdx.x * 256 + threadIdx.x; i < count; i += gridDim.x * 256) {
    cuda::atomic_ref<unsigned, cuda::thread_scope_block>(own[bytes[i]]).fetch_add(1, cuda::memory_order_relaxed);
  }
  __syncthreads();
  cuda::atomic_ref<unsigned, cuda::thread_scope_device>(bins[threadIdx.x]) += own[threadIdx.x] + SALT;
}
