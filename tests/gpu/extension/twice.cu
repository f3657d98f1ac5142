#include <ATen/core/Tensor.h>
#include <torch/library.h>

__global__ void Double(float* x) { x[threadIdx.x] *= 2; }

void Twice(const at::Tensor& x) { Double<<<1, x.numel()>>>(x.data_ptr<float>()); }

TORCH_LIBRARY(example, library) { library.def("twice", Twice); }
