// Between the shim, which every process of a program carries, and the library that decides, which
// only those load that give the driver an image.
#pragma once

namespace archd::shim {

struct Load {
  const void* image = nullptr;  // A fatbin, the runtime's wrapper of one, a cubin or PTX.
  const char* path = nullptr;   // In place of `image`.
  bool for_all_devices = false;
  bool tuned = false;      // The caller gives the JIT options of its own.
  bool preserved = false;  // The driver may read the image after the call.
};

// Gives the driver an image; false if it refuses.
using Attempt = bool (*)(void* context, const void* image);

// False if the caller should load its own image.
extern "C" __attribute__((visibility("default"))) bool ArchdSwap(const Load& load, Attempt attempt,
                                                                 void* context) noexcept;

}  // namespace archd::shim
