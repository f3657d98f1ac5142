// Reads fatbins, and joins their entries. New entries are written by nvFatbin, on the daemon.
#pragma once

#include "common/model/target.h"

namespace archd::impl {

struct FatbinEntry {
  enum class Kind : uint16_t { kPtx = 1, kCubin = 2, kLtoIr = 8, kTileIr = 128 };  // And others.
  enum class Codec { kNone, kLz4, kZstd, kUnknown };

  Kind kind;
  Target target;
  CudaVersion ptx_driver;  // For PTX and Tile IR, the oldest driver that compiles it.
  uint32_t cubin_format;   // For a cubin, the version of its ELF layout.
  Codec codec;
  std::string_view payload;            // As stored.
  uint64_t unpacked_size;              // If it is compressed.
  std::string_view assembler_options;  // What nvcc noted for the JIT, with PTX.
  std::string_view whole;              // With its header. Empty for a bare cubin or PTX.
  // With nvcc's -concat, several entries share one payload, and none is `whole`. This one's code
  // then lies at an offset in what that payload unpacks to.
  uint64_t concatenated_size = 0;
  uint64_t concatenated_offset = 0;

  bool has_known_kind() const {
    return kind == Kind::kPtx || kind == Kind::kCubin || kind == Kind::kLtoIr ||
           kind == Kind::kTileIr;
  }
};

bool IsFatbin(std::string_view bytes);
// By its first 16 bytes.
uint64_t FatbinSize(std::string_view start);

// The entries of the fatbin that `bytes` start with, and moves `bytes` past it. Throws kInvalid.
std::vector<FatbinEntry> ConsumeFatbin(std::string_view& bytes);

// The entry of a variant's image. Throws kInvalid unless there is exactly one.
FatbinEntry OnlyEntry(std::string_view image);

// An entry's cubin, PTX or Tile IR; empty for another kind, or an unknown compression. Throws
// kInvalid.
std::string Unpack(const FatbinEntry& entry);

// A fatbin of this entry alone; or its bare code, if it is not `whole`.
std::string AsImage(const FatbinEntry& entry);

// One fatbin with the entries of all.
std::string MergeFatbins(std::span<const std::string_view> fatbins);

}  // namespace archd::impl
