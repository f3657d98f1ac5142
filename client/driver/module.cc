#include "client/driver/module.h"

#include "common/image/fatbin.h"
#include "common/image/names.h"

namespace archd::impl {
namespace {

constexpr uint64_t kPortableCluster = 8;

// The driver's form of a launch.
class DriverLaunch {
 public:
  explicit DriverLaunch(const LaunchConfig& launch) {
    const LaunchShape& shape = launch.shape;
    config = {shape.grid.x,  shape.grid.y,       shape.grid.z,  shape.block.x,      shape.block.y,
              shape.block.z, shape.shared_bytes, launch.stream, attributes_.data(), 0};
    if (shape.cluster.count() != 0)
      Add(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION).clusterDim = {shape.cluster.x, shape.cluster.y,
                                                               shape.cluster.z};
    if (launch.cooperative) Add(CU_LAUNCH_ATTRIBUTE_COOPERATIVE).cooperative = 1;
    if (launch.dependent)
      Add(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
          .programmaticStreamSerializationAllowed = 1;
  }
  DriverLaunch(const DriverLaunch&) = delete;

  CUlaunchConfig config;

 private:
  CUlaunchAttributeValue& Add(CUlaunchAttributeID id) {
    CUlaunchAttribute& attribute = attributes_[config.numAttrs++] = {.id = id};
    return attribute.value;
  }

  std::array<CUlaunchAttribute, 3> attributes_;
};

}  // namespace

Module::Module(std::shared_ptr<const Image> image, const Device& device)
    : image_(std::move(image)), device_(device) {
  const Result& result = image_->result;
  // The driver accepts any image here, and fails later with an error that names no cause.
  if (RunsOn(result.target, device.sm) == Fit::kNo) {
    Fail(Code::kUnsupported, "the image is for {}, and device {} has capability {}",
         result.target.ToString(), device.ordinal, Target::Device(device.sm).ToString());
  }
  if (device.driver < result.oldest_driver) {
    Fail(Code::kUnsupported, "the image needs a driver for CUDA {}, and this one supports {}",
         result.oldest_driver.ToString(), device.driver.ToString());
  }
  const FatbinEntry entry = OnlyEntry(result.image);  // Checks the sizes; the driver is told none.
  const char* code =
      entry.kind == FatbinEntry::Kind::kCubin && entry.codec == FatbinEntry::Codec::kNone
          ? entry.payload.data()
          : result.image.data();
  CUlibraryOption preserved = CU_LIBRARY_BINARY_IS_PRESERVED;
  void* yes = reinterpret_cast<void*>(1);  // NOLINT(performance-no-int-to-ptr)
  CheckDriver(ARCHD_CU(cuLibraryLoadData)(&handle_, code, nullptr, nullptr, 0, &preserved, &yes, 1),
              "load the module");
}

Module::~Module() { ARCHD_CU(cuLibraryUnload)(handle_); }

void Module::Prepare() {
  CUdevice current = 0;
  if (ARCHD_CU(cuCtxGetDevice)(&current) != CUDA_SUCCESS || current != device_.handle) return;
  for (const KernelFacts& facts : image_->result.kernels) FindKernel(facts.symbol).Function();
}

Kernel& Module::FindKernel(std::string_view name) {
  const size_t index = image_->FindKernel(name);
  const std::lock_guard lock(mutex_);
  if (const auto known = kernels_.find(index); known != kernels_.end()) return known->second;
  const KernelFacts& facts = image_->result.kernels[index];
  CUkernel handle = nullptr;
  CheckDriver(ARCHD_CU(cuLibraryGetKernel)(&handle, handle_, facts.symbol.c_str()),
              "load the kernel");
  return kernels_.try_emplace(index, *this, facts, handle).first->second;
}

std::pair<CUdeviceptr, size_t> Module::FindVariable(std::string_view name) const {
  const char* symbol = image_->result.variables[image_->FindVariable(name)].c_str();
  device_.EnsureContext();
  std::pair<CUdeviceptr, size_t> place;
  if (ARCHD_CU(cuLibraryGetManaged)(&place.first, &place.second, handle_, symbol) != CUDA_SUCCESS) {
    CheckDriver(ARCHD_CU(cuLibraryGetGlobal)(&place.first, &place.second, handle_, symbol),
                "find the variable");
  }
  return place;
}

CUfunction Kernel::Function() const {
  CUfunction function = nullptr;
  CUresult result = ARCHD_CU(cuKernelGetFunction)(&function, handle_);
  if (result == CUDA_ERROR_INVALID_CONTEXT) {
    module_.device().EnsureContext();
    result = ARCHD_CU(cuKernelGetFunction)(&function, handle_);
  }
  Check(result, {}, "load");
  return function;
}

CUdevice Kernel::CurrentDevice() const {
  CUdevice device = 0;
  return ARCHD_CU(cuCtxGetDevice)(&device) == CUDA_SUCCESS ? device : module_.device().handle;
}

CUdevice Kernel::DeviceOf(CUstream stream) const {
  CUcontext owner = nullptr;
  CUcontext current = nullptr;
  // The default streams belong to the current context. For a wrong handle, the launch says so.
  if (stream == nullptr || ARCHD_CU(cuStreamGetCtx)(stream, &owner) != CUDA_SUCCESS ||
      ARCHD_CU(cuCtxGetCurrent)(&current) != CUDA_SUCCESS || owner == current)
    return CurrentDevice();
  // cuStreamGetDevice would need a driver for CUDA 12.8.
  CheckDriver(ARCHD_CU(cuCtxSetCurrent)(owner), "query a stream");
  const CUdevice device = CurrentDevice();
  CheckDriver(ARCHD_CU(cuCtxSetCurrent)(current), "query a stream");
  return device;
}

void Kernel::CheckArguments(std::span<const size_t> sizes) const {
  const std::vector<uint32_t>& expected = facts_.parameter_sizes;
  if (sizes.size() != expected.size()) {
    Fail(Code::kInvalid, "{} takes {} arguments, and got {}", facts_.signature, expected.size(),
         sizes.size());
  }
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i] == expected[i]) continue;
    Fail(Code::kInvalid, "argument {} of {} has {} bytes, and got {}", i + 1, facts_.signature,
         expected[i], sizes[i]);
  }
}

// Opts into large shared memory and large clusters, on the device that will run the launch.
CUresult Kernel::Prepare(const LaunchShape& shape, CUstream stream) {
  const bool large_cluster =
      std::max(shape.cluster.count(), facts_.cluster.count()) > kPortableCluster;
  if (shape.shared_bytes == 0 && !large_cluster) return CUDA_SUCCESS;
  const CUdevice device = DeviceOf(stream);
  constexpr auto kLargeClusters = CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED;
  if (large_cluster) ARCHD_CU(cuKernelSetAttribute)(kLargeClusters, 1, handle_, device);
  std::atomic<uint32_t>& granted = shared_bytes_.at(device);
  if (shape.shared_bytes <= granted) return CUDA_SUCCESS;
  const std::lock_guard lock(mutex_);
  constexpr auto kAttribute = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
  const int wanted = static_cast<int>(std::min<uint32_t>(shape.shared_bytes, INT32_MAX));
  int allowed = 0;
  CUresult result = ARCHD_CU(cuKernelGetAttribute)(&allowed, kAttribute, handle_, device);
  if (result == CUDA_SUCCESS && allowed < wanted)
    result = ARCHD_CU(cuKernelSetAttribute)(kAttribute, wanted, handle_, device);
  if (result == CUDA_SUCCESS) granted = std::max(allowed, wanted);
  return result;
}

void Kernel::Launch(const LaunchConfig& config, std::span<void* const> arguments,
                    std::span<const size_t> sizes) {
  CheckArguments(sizes);
  const DriverLaunch launch(config);
  const auto attempt = [&] {
    const CUresult prepared = Prepare(config.shape, config.stream);
    if (prepared != CUDA_SUCCESS) return prepared;
    return ARCHD_CU(cuLaunchKernelEx)(&launch.config, reinterpret_cast<CUfunction>(handle_),
                                      const_cast<void**>(arguments.data()), nullptr);
  };
  CUresult result = attempt();
  if (result == CUDA_ERROR_INVALID_CONTEXT) {
    module_.device().EnsureContext();
    result = attempt();
  }
  if (result == CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE) {
    int processors = 0;
    ARCHD_CU(cuDeviceGetAttribute)
    (&processors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, DeviceOf(config.stream));
    Fail(Code::kInvalid,
         "cannot launch {}: a cooperative grid of {} blocks does not fit; at most {} of these run "
         "at once",
         ShortName(facts_.signature), config.shape.grid.count(),
         ActiveBlocks(config.shape) * processors);
  }
  Check(result, config.shape, "launch", config.stream);
}

int Kernel::ActiveBlocks(const LaunchShape& shape) {
  int blocks = 0;
  CUfunction function = Function();
  Check(Prepare(shape), shape, "query");
  Check(ARCHD_CU(cuOccupancyMaxActiveBlocksPerMultiprocessor)(
            &blocks, function, static_cast<int>(shape.block.count()), shape.shared_bytes),
        shape, "query");
  return blocks;
}

int Kernel::ActiveClusters(const LaunchConfig& config) {
  int clusters = 0;
  CUfunction function = Function();
  Check(Prepare(config.shape, config.stream), config.shape, "query");
  const DriverLaunch launch(config);
  Check(ARCHD_CU(cuOccupancyMaxActiveClusters)(&clusters, function, &launch.config), config.shape,
        "query");
  return clusters;
}

std::pair<int, int> Kernel::BestBlock(uint32_t shared_bytes) {
  const LaunchShape shape{.shared_bytes = shared_bytes};
  int block = 0;
  int grid = 0;
  CUfunction function = Function();
  Check(Prepare(shape), shape, "query");
  Check(
      ARCHD_CU(cuOccupancyMaxPotentialBlockSize)(&grid, &block, function, nullptr, shared_bytes, 0),
      shape, "query");
  return {block, grid};
}

// The driver says "invalid argument" or "too many resources"; this says which limit, and by how
// much.
void Kernel::Check(CUresult result, const LaunchShape& shape, std::string_view action,
                   CUstream stream) const {
  if (result == CUDA_SUCCESS) return;
  const std::string name = ShortName(facts_.signature);
  if (result == CUDA_ERROR_NO_BINARY_FOR_GPU) {
    const Device runner = Device::At(DeviceOf(stream));
    Fail(Code::kUnsupported,
         "cannot {} {}: it was loaded as {} for device {}, and the {} device {} has "
         "capability {}; load it for that device too",
         action, name, module_.image()->result.target.ToString(), module_.device().ordinal,
         runner.handle == CurrentDevice() ? "current" : "stream's", runner.ordinal,
         Target::Device(runner.sm).ToString());
  }
  const Strings broken =
      action == "load" ? Strings() : BrokenLimits(facts_, module_.device().sm, shape);
  if (!broken.empty()) Fail(Code::kInvalid, "cannot {} {}: {}", action, name, Join(broken, "; "));
  CheckDriver(result, Format("{} {}", action, name));
}

}  // namespace archd::impl
