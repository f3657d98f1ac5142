// Reads PTX text.
#pragma once

#include "common/image/cubin.h"

namespace archd::impl {

struct PtxHeader {
  Target target;
  CudaVersion oldest_driver;  // From the .version line.
};
// Empty if the text is not PTX.
std::optional<PtxHeader> ReadPtxHeader(std::string_view ptx);

Contents ReadPtx(std::string_view ptx);

// As PTX spells the bytes of a string: "97, 98".
std::string PtxBytes(std::string_view text);

// The name that a line declares, if it is a module-level variable in global or constant memory.
std::string_view PtxVariableName(std::string_view line);

}  // namespace archd::impl
