// Gets a template kernel, a CUB kernel and a CUTLASS GEMM from archd, runs them, and checks their
// results. The second start needs no daemon.
//
//   archd-example KERNEL_FOLDER CUTLASS_INCLUDE_FOLDER
#include <cuda.h>

#include <algorithm>
#include <archd/archd.hpp>
#include <iostream>
#include <numeric>
#include <random>

namespace {

void Check(CUresult result) {
  if (result != CUDA_SUCCESS) throw std::runtime_error("CUDA error " + std::to_string(result));
}

// A copy of a vector on the device.
template <class T>
class Buffer {
 public:
  explicit Buffer(const std::vector<T>& values) : size_(values.size()) {
    Check(cuMemAlloc(&address_, size_ * sizeof(T)));
    Check(cuMemcpyHtoD(address_, values.data(), size_ * sizeof(T)));
  }
  Buffer(const Buffer&) = delete;
  ~Buffer() { cuMemFree(address_); }

  CUdeviceptr address() const { return address_; }
  std::vector<T> Read() const {
    std::vector<T> values(size_);
    Check(cuMemcpyDtoH(values.data(), address_, size_ * sizeof(T)));
    return values;
  }

 private:
  size_t size_;
  CUdeviceptr address_ = 0;
};

bool Scale(const archd::Module& module) {
  std::vector<float> values(10000);
  std::iota(values.begin(), values.end(), 0.0F);
  const Buffer buffer(values);
  module.Kernel("scale<float, 4>")
      .Launch({.grid = 10, .block = 256}, buffer.address(), 3.0F, 10000);
  for (float& value : values) value *= 3;
  return buffer.Read() == values;
}

bool Sort(const archd::Module& module) {
  std::vector<unsigned> keys(8192);
  std::generate(keys.begin(), keys.end(), std::minstd_rand());
  const Buffer buffer(keys);
  module.Kernel("sort_tiles").Launch({.grid = 8, .block = 256}, buffer.address());
  for (auto tile = keys.begin(); tile != keys.end(); tile += 1024) std::sort(tile, tile + 1024);
  return buffer.Read() == keys;
}

bool Multiply(const archd::Module& module) {
  constexpr size_t kSize = 256;
  std::minstd_rand random;
  std::vector<float> a(kSize * kSize);
  std::vector<float> b(a.size());
  std::vector<float> c(a.size());
  // Small integers, so that every order of adding gives the same sums.
  for (auto* matrix : {&a, &b})
    std::generate(matrix->begin(), matrix->end(), [&] { return random() % 7; });
  const Buffer left(a);
  const Buffer right(b);
  const Buffer product(c);
  module.Kernel("multiply")
      .Launch({.grid = {2, 2}, .block = 256}, left.address(), right.address(), product.address(),
              int{kSize});
  for (size_t i = 0; i < c.size(); ++i) {
    for (size_t k = 0; k < kSize; ++k) c[i] += a[i / kSize * kSize + k] * b[k * kSize + i % kSize];
  }
  return product.Read() == c;
}

bool Run(const std::string& kernels, const std::string& cutlass) {
  const archd::Client client;
  const std::vector<archd::Module> modules = client.LoadAll({
      {.file = kernels + "/scale.cu", .kernels = {"scale<float, 4>"}},
      {.file = kernels + "/sort.cu"},
      {.file = kernels + "/gemm.cu", .options = {"-I", cutlass, "--expt-relaxed-constexpr"}},
  });
  CUcontext context = nullptr;
  Check(cuDevicePrimaryCtxRetain(&context, 0));
  Check(cuCtxSetCurrent(context));

  const std::array<bool, 3> right = {Scale(modules[0]), Sort(modules[1]), Multiply(modules[2])};
  const std::array<const char*, 3> names = {"template", "CUB sort", "CUTLASS GEMM"};
  for (size_t i = 0; i < modules.size(); ++i) {
    const archd::ImageInfo info = modules[i].Image().Info();
    std::cout << names[i] << ": " << info.arch << ", " << info.origin << ", "
              << (right[i] ? "right" : "WRONG") << "\n";
  }
  return std::count(right.begin(), right.end(), false) == 0;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "Usage: archd-example KERNEL_FOLDER CUTLASS_INCLUDE_FOLDER\n";
    return 2;
  }
  try {
    return Run(argv[1], argv[2]) ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
}
