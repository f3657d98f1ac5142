#include "common/image/tile_ir.h"

#include "common/image/bytes.h"

namespace archd::impl {
namespace {

constexpr std::string_view kMagic{"\x7fTileIR\0", 8};
constexpr std::string_view kPlaceholder = "__$dummy_kernel";  // Stands in where there is no other.
constexpr size_t kHeaderBytes = 12;
constexpr uint8_t kEndSection = 0;
constexpr uint8_t kFunctionSection = 2;
constexpr uint8_t kAlignedFlag = 0x80;

uint8_t ReadByte(std::string_view bytes, uint64_t& at) {
  return ReadAt<uint8_t>(bytes, at++, "Tile IR");
}

uint64_t ReadVarint(std::string_view bytes, uint64_t& at) {
  uint64_t value = 0;
  for (unsigned shift = 0; shift < 35; shift += 7) {
    const uint8_t byte = ReadByte(bytes, at);
    value |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
  Fail(Code::kInvalid, "damaged: a number in Tile IR is too large");
}

}  // namespace

bool IsTileIr(std::string_view bytes) { return bytes.starts_with(kMagic); }

CudaVersion TileIrVersion(std::string_view bytes) {
  uint64_t at = kMagic.size();
  return {ReadByte(bytes, at), ReadByte(bytes, at)};
}

// Each section has a kind, a size and perhaps an alignment. That of functions starts with a count.
bool HasTileFunctions(std::string_view bytes) {
  if (TileIrVersion(bytes) > CudaVersion::NewestKnown()) return true;
  for (uint64_t at = kHeaderBytes;;) {
    const uint8_t kind = ReadByte(bytes, at);
    if (kind == kEndSection) return false;
    const uint64_t size = ReadVarint(bytes, at);
    if ((kind & kAlignedFlag) != 0) {
      const uint64_t alignment = std::max<uint64_t>(ReadVarint(bytes, at), 1);
      at = (at + alignment - 1) / alignment * alignment;
    }
    if ((kind & ~kAlignedFlag) == kFunctionSection)
      return ReadVarint(bytes, at) > (bytes.contains(kPlaceholder) ? 1 : 0);
    at += size;
  }
}

}  // namespace archd::impl
