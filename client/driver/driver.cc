#include "client/driver/driver.h"

#include <array>

namespace archd::impl {
namespace {

constexpr const char* kNoGpu = "No GPU found; name a target, such as sm_90";

std::string WhyNoDevice(CUresult result) {
  switch (result) {
    case CUDA_ERROR_NO_DEVICE:
      return "the driver sees no device; is CUDA_VISIBLE_DEVICES hiding them?";
    case CUDA_ERROR_STUB_LIBRARY:
      return "libcuda.so.1 is the toolkit's stub, not a driver";
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
      return "libcuda.so.1 and the kernel module differ in version; reboot after a driver update";
    case CUDA_ERROR_NOT_INITIALIZED:
      return "CUDA cannot be used in a process that was forked after it started";
    default:
      return Format("cuInit gave error {}", static_cast<int>(result));
  }
}

SharedLibrary OpenDriver() {
  try {
    const SharedLibrary library("libcuda.so.1", Code::kUnsupported);
    const CUresult result = ARCHD_FUNCTION(library, cuInit)(0);
    if (result != CUDA_SUCCESS) throw Error(Code::kNoDevice, WhyNoDevice(result));
    return library;
  } catch (const Error& error) {
    Fail(Code::kNoDevice, "{} ({})", kNoGpu, error.what());
  }
}

}  // namespace

const SharedLibrary& DriverLibrary() {
  static const SharedLibrary library = OpenDriver();
  return library;
}

std::string DescribeDriverError(CUresult result) {
  const char* name = nullptr;
  const char* text = nullptr;
  ARCHD_CU(cuGetErrorName)(result, &name);
  ARCHD_CU(cuGetErrorString)(result, &text);
  if (name == nullptr || text == nullptr) return Format("CUDA error {}", static_cast<int>(result));
  return Format("{} ({})", name, text);
}

void CheckDriver(CUresult result, std::string_view action) {
  if (result != CUDA_SUCCESS)
    Fail(Code::kDriver, "cannot {}: {}", action, DescribeDriverError(result));
}

int Device::Count() {
  int count = 0;
  CUresult result = ARCHD_CU(cuDeviceGetCount)(&count);
  if (result == CUDA_SUCCESS && count == 0) result = CUDA_ERROR_NO_DEVICE;
  if (result != CUDA_SUCCESS) Fail(Code::kNoDevice, "{} ({})", kNoGpu, WhyNoDevice(result));
  return count;
}

Device Device::At(int ordinal) {
  if (ordinal < 0 || ordinal >= Count())
    Fail(Code::kNoDevice, "there is no device {}; {} are visible", ordinal, Count());
  Device device{ordinal};
  int major = 0;
  int minor = 0;
  int driver = 0;
  CheckDriver(ARCHD_CU(cuDeviceGet)(&device.handle, ordinal), "open a device");
  CheckDriver(ARCHD_CU(cuDeviceGetAttribute)(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                                             device.handle),
              "query a device");
  CheckDriver(ARCHD_CU(cuDeviceGetAttribute)(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                                             device.handle),
              "query a device");
  CheckDriver(ARCHD_CU(cuDriverGetVersion)(&driver), "query the driver");
  device.sm = major * 10 + minor;
  device.driver = CudaVersion::FromNumber(driver);
  return device;
}

Device Device::Current() {
  CUdevice current = 0;  // A handle is its ordinal.
  return At(ARCHD_CU(cuCtxGetDevice)(&current) == CUDA_SUCCESS ? current : 0);
}

std::vector<Device> Device::All() {
  std::vector<Device> devices(Count());
  for (size_t i = 0; i < devices.size(); ++i) devices[i] = At(static_cast<int>(i));
  return devices;
}

std::string Device::Name() const {
  std::array<char, 256> name{};
  CheckDriver(ARCHD_CU(cuDeviceGetName)(name.data(), name.size() - 1, handle), "query a device");
  return name.data();
}

void Device::EnsureContext() const {
  CUcontext context = nullptr;
  if (ARCHD_CU(cuCtxGetCurrent)(&context) == CUDA_SUCCESS && context != nullptr) return;
  // Never released, as the CUDA runtime does it: the program's memory lives in this context.
  CheckDriver(ARCHD_CU(cuDevicePrimaryCtxRetain)(&context, handle), "create a context");
  CheckDriver(ARCHD_CU(cuCtxSetCurrent)(context), "create a context");
}

}  // namespace archd::impl
