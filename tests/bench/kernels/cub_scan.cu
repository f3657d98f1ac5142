#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#ifndef SALT
#define SALT 0
#endif
extern "C" __global__ void normalised_prefix(float* values) {
  using Scan = cub::BlockScan<float, 256>;
  using Reduce = cub::BlockReduce<float, 256>;
  __shared__ Scan::TempStorage scan;
  __shared__ Reduce::TempStorage reduce;
  __shared__ float total;
  float& mine = values[blockIdx.x * 256 + threadIdx.x];
  const float sum = Reduce(reduce).Sum(mine);
  if (threadIdx.x == 0) total = sum + SALT;
  Scan(scan).InclusiveSum(mine, mine);
  __syncthreads();
  mine /= total;
}
