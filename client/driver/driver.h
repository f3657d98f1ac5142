// The CUDA driver, opened when a device is first asked for.
#pragma once

#include <cuda.h>

#include "common/base/shared_library.h"
#include "common/model/target.h"

namespace archd::impl {

// Opens and initialises the driver. Throws kNoDevice with the reason.
const SharedLibrary& DriverLibrary();

// The driver's function `name`, looked up once. Only for names that cuda.h does not redefine.
#define ARCHD_CU(name)                                                   \
  ([] {                                                                  \
    static auto* const function = ARCHD_FUNCTION(DriverLibrary(), name); \
    return function;                                                     \
  }())

// "CUDA_ERROR_INVALID_VALUE (invalid argument)".
std::string DescribeDriverError(CUresult result);
// Throws kDriver.
void CheckDriver(CUresult result, std::string_view action);

struct Device {
  int ordinal = 0;  // As CUDA numbers it, after CUDA_VISIBLE_DEVICES.
  CUdevice handle = 0;
  uint32_t sm = 0;
  CudaVersion driver;

  // All throw kNoDevice.
  static int Count();
  static Device At(int ordinal);
  // The device of the calling thread's context, or else the first.
  static Device Current();
  static std::vector<Device> All();

  std::string Name() const;
  // Makes the device's primary context current, if the calling thread has none.
  void EnsureContext() const;
};

}  // namespace archd::impl
