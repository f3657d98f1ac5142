// Which launches a kernel allows on an architecture, judged without a GPU.
#pragma once

#include "common/model/action.h"

namespace archd::impl {

struct LaunchShape {
  Extent grid{1, 1, 1};
  Extent block{1, 1, 1};
  uint32_t shared_bytes = 0;  // Dynamic.
  Extent cluster;             // Zeros for none.
};

// False for an architecture whose shared memory and clusters archd has no figures for. Those two
// are then not judged.
bool KnowsLimits(uint32_t sm);

// The most threads that a block of this kernel can have on a device of capability `sm`.
uint32_t LargestBlock(const KernelFacts& kernel, uint32_t sm);

// A sentence for each limit that the launch breaks, with the excess.
Strings BrokenLimits(const KernelFacts& kernel, uint32_t sm, const LaunchShape& shape);

// "256", "16x16" or "16,16,2". Throws kInvalid.
Extent ParseExtent(std::string_view text);

}  // namespace archd::impl
