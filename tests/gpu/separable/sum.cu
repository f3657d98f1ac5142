__managed__ int totals[2];
__device__ int Triple(int value);

__global__ void Sum() {
  atomicAdd(&totals[0], threadIdx.x);
  atomicAdd(&totals[1], Triple(threadIdx.x));
}
