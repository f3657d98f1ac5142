// A kernel for each thing that Launch can do.
#include <cooperative_groups.h>
#include <cuda/ptx>

namespace cg = cooperative_groups;

struct Affine {
  char tag;
  double factor;
  int offsets[3];
};
struct alignas(64) TensorMap {
  char bytes[128];
};

__device__ int counter;
__managed__ int managed = 41;
namespace tables {
__constant__ int squares[4];
}

__global__ void use_variables() {
  counter = tables::squares[3];
  ++managed;
}

__global__ void by_value(Affine affine, int* out) {
  out[threadIdx.x] = affine.tag + affine.factor * threadIdx.x + affine.offsets[2];
}

__global__ void reverse_in_shared(int* values, int count) {
  extern __shared__ int held[];
  for (int i = threadIdx.x; i < count; i += blockDim.x) held[i] = values[i];
  __syncthreads();
  for (int i = threadIdx.x; i < count; i += blockDim.x) values[i] = held[count - 1 - i];
}

// Each block reads its neighbour's shared memory.
__global__ void pass_around(int* out) {
  __shared__ int mine;
  const cg::cluster_group cluster = cg::this_cluster();
  mine = blockIdx.x;
  cluster.sync();
  out[blockIdx.x] = *cluster.map_shared_rank(&mine, (cluster.block_rank() + 1) % cluster.num_blocks());
  cluster.sync();
}

__global__ void count_blocks(int* out) {
  if (threadIdx.x == 0) atomicAdd(out, 1);
  cg::this_grid().sync();
  out[1 + blockIdx.x] = out[0];
}

__global__ void increment(int* value) {
  asm volatile("griddepcontrol.wait;" ::: "memory");
  ++*value;
}

// Copies the 8 by 8 tile at (8, 8).
__global__ void copy_tile(const __grid_constant__ TensorMap map, int* out) {
  namespace ptx = cuda::ptx;
  __shared__ alignas(128) int tile[64];
  __shared__ cuda::std::uint64_t arrived;
  const int corner[2] = {8, 8};
  ptx::mbarrier_init(&arrived, 1);
  ptx::fence_proxy_async();
  ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, &arrived, sizeof tile);
  ptx::cp_async_bulk_tensor(ptx::space_cluster, ptx::space_global, tile, &map, corner, &arrived);
  while (!ptx::mbarrier_try_wait_parity(&arrived, 0)) {
  }
  for (int i = 0; i < 64; ++i) out[i] = tile[i];
}

__global__ void __maxnreg__(128) many_registers(float* x, int stride) {
  __shared__ float some[100];
  float held[100];
  some[threadIdx.x] = *x;
#pragma unroll
  for (int i = 0; i < 100; ++i) held[i] = x[i * stride];
  __syncthreads();
#pragma unroll
  for (int i = 0; i < 100; ++i) x[i * stride] = held[i] * held[99 - i] + some[i];
}
