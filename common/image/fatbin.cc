#include "common/image/fatbin.h"

#include <lz4.h>
#include <zstd.h>

#include "common/base/buffer.h"
#include "common/image/bytes.h"

namespace archd::impl {
namespace {

struct Header {
  uint32_t magic = 0xBA55ED50;
  uint16_t version = 1;
  uint16_t size = 16;
  uint64_t entries_size = 0;
};

struct EntryHeader {
  FatbinEntry::Kind kind;
  uint16_t version;
  uint32_t size;  // Of this header with its extensions.
  uint64_t padded_payload_size;
  uint32_t compressed_size;
  uint32_t extension_offset;
  uint16_t isa_minor;
  uint16_t isa_major;
  uint32_t sm;
  uint32_t name_offset;
  uint32_t name_size;
  uint64_t flags;
  uint64_t obfuscation;
  uint64_t unpacked_size;
};
static_assert(sizeof(EntryHeader) == 64);

constexpr uint64_t kMostUnpackedBytes = 1ULL << 30;
constexpr uint64_t kLz4Flag = 0x2000;
constexpr uint64_t kZstdFlag = 0x8000;
constexpr uint64_t kExactFlag = 0x100000;
constexpr uint64_t kFamilyFlag = 0x200000;

std::string_view ConsumeEntries(std::string_view& bytes) {
  const auto header = ReadAt<Header>(bytes, 0, "a fatbin's header");
  if (header.magic != Header().magic || header.size < sizeof header)
    Fail(Code::kInvalid, "not a fatbin");
  const std::string_view entries = Slice(bytes, header.size, header.entries_size, "a fatbin");
  bytes.remove_prefix(header.size + entries.size());
  return entries;
}

FatbinEntry ConsumeEntry(std::string_view& entries) {
  using Codec = FatbinEntry::Codec;
  const auto header = ReadAt<EntryHeader>(entries, 0, "a fatbin's entry");
  if (header.size < offsetof(EntryHeader, obfuscation))
    Fail(Code::kInvalid, "damaged: a fatbin's entry has no header");
  FatbinEntry entry{.kind = header.kind, .target = {header.sm}, .codec = Codec::kNone};
  entry.payload = Slice(entries, header.size, header.padded_payload_size, "a fatbin's entry");
  entry.whole = entries.substr(0, header.size + entry.payload.size());
  entries.remove_prefix(entry.whole.size());

  if ((header.flags & kFamilyFlag) != 0) entry.target.suffix = Target::Suffix::kFamily;
  if ((header.flags & kExactFlag) != 0) entry.target.suffix = Target::Suffix::kExact;
  if (entry.kind == FatbinEntry::Kind::kPtx) {
    entry.target.kind = Target::Kind::kPtx;
    entry.ptx_driver = CudaVersion::ForPtx(header.isa_major, header.isa_minor);
    if (header.extension_offset != 0) {
      const auto [offset, size] =
          ReadAt<std::array<uint32_t, 2>>(entry.whole, header.extension_offset, "a fatbin's entry");
      entry.assembler_options = Slice(entry.whole, offset, size, "a fatbin's entry");
    }
  } else {
    entry.cubin_format = header.isa_minor;
  }
  if (header.compressed_size != 0) {
    entry.codec = Codec::kUnknown;
    if ((header.flags & kLz4Flag) != 0) entry.codec = Codec::kLz4;
    if ((header.flags & kZstdFlag) != 0) entry.codec = Codec::kZstd;
    entry.payload = entry.payload.substr(0, header.compressed_size);
    entry.unpacked_size = header.unpacked_size;
  }
  return entry;
}

std::string FatbinOf(const std::vector<std::string_view>& entries) {
  size_t size = sizeof(Header);
  for (const std::string_view some : entries) size += some.size();
  std::string fatbin = WithRoom(size);
  fatbin.resize(sizeof(Header));
  for (const std::string_view some : entries) fatbin += some;
  const Header header{.entries_size = fatbin.size() - sizeof(Header)};
  std::memcpy(fatbin.data(), &header, sizeof header);
  return fatbin;
}

}  // namespace

bool IsFatbin(std::string_view bytes) { return bytes.starts_with("\x50\xed\x55\xba"); }

std::vector<FatbinEntry> ConsumeFatbin(std::string_view& bytes) {
  std::vector<FatbinEntry> result;
  for (std::string_view entries = ConsumeEntries(bytes); !entries.empty();) {
    result.push_back(ConsumeEntry(entries));
  }
  return result;
}

FatbinEntry OnlyEntry(std::string_view image) {
  std::string_view entries = ConsumeEntries(image);
  const FatbinEntry entry = ConsumeEntry(entries);
  if (!entries.empty() || !image.empty()) Fail(Code::kInvalid, "a variant has more than one entry");
  return entry;
}

std::string Unpack(const FatbinEntry& entry) {
  using Codec = FatbinEntry::Codec;
  using Kind = FatbinEntry::Kind;
  if (entry.codec == Codec::kUnknown || (entry.kind != Kind::kCubin && entry.kind != Kind::kPtx))
    return {};
  if (entry.codec == Codec::kNone) return CopyOf(entry.payload);
  // No codec packs code that tightly, so the size is wrong, and must not be allocated.
  if (entry.unpacked_size > kMostUnpackedBytes ||
      entry.unpacked_size > (entry.payload.size() << 15)) {
    Fail(Code::kInvalid, "damaged: an entry claims to unpack to {}",
         FormatSize(entry.unpacked_size));
  }
  std::string code = Zeros(entry.unpacked_size);
  const size_t size =
      entry.codec == Codec::kZstd
          ? ZSTD_decompress(code.data(), code.size(), entry.payload.data(), entry.payload.size())
          : LZ4_decompress_safe(entry.payload.data(), code.data(),
                                static_cast<int>(entry.payload.size()),
                                static_cast<int>(code.size()));
  if (size > code.size())
    Fail(Code::kInvalid, "damaged: an entry for {} does not unpack", entry.target.ToString());
  code.resize(size);
  return code;
}

uint64_t FatbinSize(std::string_view start) {
  const auto header = ReadAt<Header>(start, 0, "a fatbin's header");
  return header.size + header.entries_size;
}

std::string AsImage(const FatbinEntry& entry) {
  return entry.whole.empty() ? std::string(entry.payload) : FatbinOf({entry.whole});
}

std::string MergeFatbins(std::span<const std::string_view> fatbins) {
  std::vector<std::string_view> entries;
  for (std::string_view fatbin : fatbins) entries.push_back(ConsumeEntries(fatbin));
  return FatbinOf(entries);
}

}  // namespace archd::impl
