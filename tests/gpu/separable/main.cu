#include <cstdio>

extern __managed__ int totals[2];
__global__ void Sum();

int main() {
  Sum<<<1, 1000>>>();
  if (cudaDeviceSynchronize() != cudaSuccess) return 1;
  std::printf("%d %d\n", totals[0], totals[1]);
}
