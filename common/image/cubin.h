// Reads cubins. NVIDIA does not document the format; this follows what toolkits 12 and 13 write.
#pragma once

#include "common/image/elf.h"
#include "common/model/action.h"

namespace archd::impl {

// What a cubin or PTX defines.
struct Contents {
  std::vector<KernelFacts> kernels;  // Without signatures and expressions.
  Strings variables;
  Strings undefined;  // Symbols that neither it nor the driver provides.
};

// All throw kInvalid on a damaged file.
bool IsCubin(const ElfFile& file);
// False if it is newer than those that archd can read.
bool HasKnownLayout(const ElfFile& cubin);
Target CubinTarget(const ElfFile& cubin);
// 0.0 if the cubin does not say.
CudaVersion CubinToolkit(const ElfFile& cubin);
Strings CubinKernelSymbols(const ElfFile& cubin);
Contents ReadCubin(const ElfFile& cubin);

}  // namespace archd::impl
