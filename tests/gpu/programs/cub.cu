#include <cstdio>
#include <cub/device/device_scan.cuh>

__device__ int values[1000];
__device__ char room[1 << 16];
__constant__ int factor;

__global__ void Fill() { values[threadIdx.x] = factor * threadIdx.x; }

int main() {
  for (const int chosen : {1, 3}) {
    int* data = nullptr;
    void* scratch = nullptr;
    size_t bytes = sizeof room;
    int total = 0;
    cudaMemcpyToSymbol(factor, &chosen, sizeof chosen);
    cudaGetSymbolAddress(reinterpret_cast<void**>(&data), values);
    cudaGetSymbolAddress(&scratch, room);
    Fill<<<1, 1000>>>();
    if (cub::DeviceScan::InclusiveSum(scratch, bytes, data, data, 1000) != cudaSuccess) return 1;
    cudaMemcpy(&total, data + 999, sizeof total, cudaMemcpyDeviceToHost);
    std::printf(chosen == 1 ? "%d " : "%d\n", total);
  }
}
