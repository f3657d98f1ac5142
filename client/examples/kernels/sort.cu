// Sorts each tile of 1024 keys with CUB, which comes with the daemon's toolkit.
#include <cub/block/block_load.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_store.cuh>

__global__ void __launch_bounds__(256) sort_tiles(unsigned* keys) {
  using Sorter = cub::BlockRadixSort<unsigned, 256, 4>;
  __shared__ Sorter::TempStorage storage;
  unsigned held[4];
  cub::LoadDirectBlocked(threadIdx.x, keys + blockIdx.x * 1024, held);
  Sorter(storage).Sort(held);
  cub::StoreDirectBlocked(threadIdx.x, keys + blockIdx.x * 1024, held);
}
