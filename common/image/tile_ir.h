// Tile IR: what tile C++ compiles to, as SIMT code does to PTX. tileiras or the driver assembles
// it.
#pragma once

#include "common/model/target.h"

namespace archd::impl {

bool IsTileIr(std::string_view bytes);

// These two throw kInvalid for damaged bytes.
// The release that wrote it, which is also the oldest driver that is sure to read it.
CudaVersion TileIrVersion(std::string_view bytes);
// With -enable-tile, nvcc writes Tile IR also for a source that has no tile kernel.
bool HasTileFunctions(std::string_view bytes);

}  // namespace archd::impl
