// An image loaded into the driver, and its kernels.
#pragma once

#include <atomic>
#include <mutex>

#include "client/core/request.h"
#include "client/driver/driver.h"
#include "common/model/launch_limits.h"

namespace archd::impl {

struct LaunchConfig {
  LaunchShape shape;
  CUstream stream = nullptr;
  bool cooperative = false;
  bool dependent = false;
};

class Module;

// Thread-safe. Not tied to a context: it outlives the one that it was loaded in.
class Kernel {
 public:
  Kernel(const Module& module, const KernelFacts& facts, CUkernel handle)
      : module_(module), facts_(facts), handle_(handle) {}

  const KernelFacts& facts() const { return facts_; }
  const Module& module() const { return module_; }
  CUkernel handle() const { return handle_; }
  // In the current context.
  CUfunction Function() const;
  // That of the current context, or else the module's.
  CUdevice CurrentDevice() const;
  // The device that runs a launch on `stream`.
  CUdevice DeviceOf(CUstream stream) const;

  // Throws kInvalid for wrong arguments or a launch past a limit, and otherwise kDriver.
  void Launch(const LaunchConfig& config, std::span<void* const> arguments,
              std::span<const size_t> sizes);

  int ActiveBlocks(const LaunchShape& shape);
  int ActiveClusters(const LaunchConfig& config);
  // The block size with the best occupancy, and the smallest grid that fills the device with it.
  std::pair<int, int> BestBlock(uint32_t shared_bytes);

 private:
  void CheckArguments(std::span<const size_t> sizes) const;
  CUresult Prepare(const LaunchShape& shape, CUstream stream = nullptr);
  void Check(CUresult result, const LaunchShape& shape, std::string_view action,
             CUstream stream = nullptr) const;

  const Module& module_;
  const KernelFacts& facts_;
  CUkernel handle_;
  std::mutex mutex_;
  // What has been opted into on each device.
  static constexpr size_t kMaxDevices = 64;
  std::array<std::atomic<uint32_t>, kMaxDevices> shared_bytes_{};
};

// Thread-safe.
class Module {
 public:
  Module(std::shared_ptr<const Image> image, const Device& device);
  Module(const Module&) = delete;
  ~Module();

  const std::shared_ptr<const Image>& image() const { return image_; }
  const Device& device() const { return device_; }
  CUlibrary handle() const { return handle_; }

  // Loads every kernel into the current context, if that is on the module's device.
  void Prepare();

  // Lives as long as the module. Both throw kNotFound.
  Kernel& FindKernel(std::string_view name);
  // The address and size of a __device__, __constant__ or __managed__ variable in the current
  // context.
  std::pair<CUdeviceptr, size_t> FindVariable(std::string_view name) const;

 private:
  const std::shared_ptr<const Image> image_;
  const Device device_;
  CUlibrary handle_ = nullptr;
  std::mutex mutex_;
  std::map<size_t, Kernel> kernels_;
};

}  // namespace archd::impl
