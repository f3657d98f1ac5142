// A template. The program names the instance that it wants in its request.
template <class T, int kPerThread>
__global__ void scale(T* values, T factor, int count) {
  const int first = (blockIdx.x * blockDim.x + threadIdx.x) * kPerThread;
#pragma unroll
  for (int i = first; i < first + kPerThread; ++i) {
    if (i < count) values[i] *= factor;
  }
}
