#include <cutlass/gemm/device/gemm.h>

#include <cstdio>
#include <vector>

int main() {
  using Row = cutlass::layout::RowMajor;
  constexpr int kDepth = 1000;
  // (0, 1, 2, ...) times two columns, of ones and of threes.
  std::vector<float> host(3 * kDepth + 2);
  for (int k = 0; k < kDepth; ++k) {
    host[k] = k;
    host[kDepth + 2 * k] = 1;
    host[kDepth + 2 * k + 1] = 3;
  }
  float* a = nullptr;
  cudaMalloc(&a, host.size() * sizeof(float));
  cudaMemcpy(a, host.data(), host.size() * sizeof(float), cudaMemcpyHostToDevice);
  float* c = a + 3 * kDepth;
  cutlass::gemm::device::Gemm<float, Row, float, Row, float, Row> gemm;
  if (gemm({{1, 2, kDepth}, {a, kDepth}, {a + kDepth, 2}, {c, 2}, {c, 2}, {1, 0}}) != cutlass::Status::kSuccess)
    return 1;
  cudaMemcpy(host.data(), c, 2 * sizeof(float), cudaMemcpyDeviceToHost);
  std::printf("%.0f %.0f\n", host[0], host[1]);
}
