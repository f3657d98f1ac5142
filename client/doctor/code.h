// The device code in one file, whatever its format.
#pragma once

#include <functional>

#include "common/image/fatbin.h"

namespace archd::impl {

// The variants of one source, of which the driver takes one. A bare cubin or PTX counts as one.
using Fatbin = std::vector<FatbinEntry>;

// What reports call an entry: "sm_90", "compute_80", "Tile IR for compute_100".
struct EntryLabel {
  enum class Form { kUsual, kTileIr, kUnknown };

  static EntryLabel Of(const FatbinEntry& entry);
  std::string ToString() const;
  auto operator<=>(const EntryLabel&) const = default;

  Form form = Form::kUsual;
  Target target;
};

// Views into the bytes that were read.
struct DeviceCode {
  std::vector<Fatbin> fatbins;
  std::vector<Fatbin> units;              // The relocatable parts that a linked program keeps.
  std::vector<std::string_view> strings;  // Where marks of a build system would be.
  Strings libraries;                      // DT_NEEDED.
  std::string search_path;                // DT_RUNPATH, or DT_RPATH.
  bool search_path_inherited = false;     // It is DT_RPATH.
};

// Whether a file that starts so could be an ELF file, a fatbin, PTX or Tile IR.
bool MayHoldCode(std::string_view start);

// Empty for a foreign format. Throws kInvalid for a damaged file. `passed` is told each large
// stretch of `bytes` that has been read, so that its pages can be given back.
std::optional<DeviceCode> ReadDeviceCode(
    std::string_view bytes, const std::function<void(std::string_view)>& passed = nullptr);

inline uint64_t UnpackedSize(const FatbinEntry& entry) {
  return entry.unpacked_size != 0 ? entry.unpacked_size : entry.payload.size();
}
// nvcc adds such a fatbin, for its default architecture, to every program that it links.
bool HoldsNoKernel(const Fatbin& fatbin);

// The entry that is cheapest to read symbols from; null if none can be read.
const FatbinEntry* Smallest(const Fatbin& fatbin);
Strings KernelsOf(const Fatbin& fatbin);
// The kernels' symbols in what Unpack gave.
Strings KernelSymbols(std::string_view code);

}  // namespace archd::impl
