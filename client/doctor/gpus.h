// GPUs by the names on their boxes.
#pragma once

#include "common/model/target.h"

namespace archd::impl {

struct Gpu {
  std::string name;
  uint32_t sm = 0;
};

// Takes "gtx1080ti" as well as "NVIDIA A100-SXM4-80GB". Throws kNotFound, or kInvalid with the
// candidates for a name that fits GPUs of several capabilities.
Gpu FindGpu(std::string_view name);

// "Pascal"; empty if unknown.
std::string_view GenerationName(uint32_t sm);

}  // namespace archd::impl
