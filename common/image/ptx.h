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

// The name that a line declares, if it is a module-level variable in global or constant memory.
std::string_view PtxVariableName(std::string_view line);

}  // namespace archd::impl
