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
  uint32_t size;  // Of this header with its extensions. In a concatenation, the code's offset.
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

constexpr uint16_t kEntryVersion = 0x0101;
constexpr FatbinEntry::Kind kConcatenation{256};
constexpr FatbinEntry::Kind kNewerLayout{0};
constexpr uint64_t kMaxUnpackedBytes = 1ULL << 30;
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

// `bytes` start with `header`, and hold its extensions.
FatbinEntry Describe(const EntryHeader& header, std::string_view bytes) {
  using Kind = FatbinEntry::Kind;
  FatbinEntry entry{.kind = header.version > kEntryVersion ? kNewerLayout : header.kind,
                    .target = {header.sm},
                    .codec = FatbinEntry::Codec::kNone};
  if ((header.flags & kFamilyFlag) != 0) entry.target.suffix = Target::Suffix::kFamily;
  if ((header.flags & kExactFlag) != 0) entry.target.suffix = Target::Suffix::kExact;
  if (entry.kind == Kind::kPtx) {
    entry.target.kind = Target::Kind::kPtx;
    entry.ptx_driver = CudaVersion::ForPtx(header.isa_major, header.isa_minor);
    if (header.extension_offset != 0) {
      const auto [offset, size] =
          ReadAt<std::array<uint32_t, 2>>(bytes, header.extension_offset, "a fatbin's entry");
      entry.assembler_options = Slice(bytes, offset, size, "a fatbin's entry");
    }
  } else if (entry.kind == Kind::kTileIr) {
    entry.target.kind = Target::Kind::kPtx;
    entry.ptx_driver = {static_cast<uint32_t>(header.isa_major >> 8), header.isa_major & 0xFFU};
  } else {
    entry.cubin_format = header.isa_minor;
  }
  return entry;
}

FatbinEntry ConsumeEntry(std::string_view& entries) {
  using Codec = FatbinEntry::Codec;
  const auto header = ReadAt<EntryHeader>(entries, 0, "a fatbin's entry");
  if (header.size < offsetof(EntryHeader, obfuscation))
    Fail(Code::kInvalid, "damaged: a fatbin's entry has no header");
  const std::string_view payload =
      Slice(entries, header.size, header.padded_payload_size, "a fatbin's entry");
  const std::string_view whole = entries.substr(0, header.size + payload.size());
  entries.remove_prefix(whole.size());

  FatbinEntry entry = Describe(header, whole);
  entry.payload = payload;
  entry.whole = whole;
  if (header.compressed_size != 0) {
    entry.codec = Codec::kUnknown;
    if ((header.flags & kLz4Flag) != 0) entry.codec = Codec::kLz4;
    if ((header.flags & kZstdFlag) != 0) entry.codec = Codec::kZstd;
    entry.payload = entry.payload.substr(0, header.compressed_size);
    entry.unpacked_size = header.unpacked_size;
  }
  return entry;
}

// The extension of a concatenation holds a count, a size, and then each member's header with its
// own extension and name.
void AddMembers(const FatbinEntry& group, std::vector<FatbinEntry>& entries) {
  constexpr std::string_view kWhat = "a concatenated entry";
  const auto outer = ReadAt<EntryHeader>(group.whole, 0, kWhat);
  const auto [count, size] =
      ReadAt<std::array<uint32_t, 2>>(group.whole, outer.extension_offset, kWhat);
  std::string_view rest =
      Slice(group.whole, outer.extension_offset + uint64_t{8}, size - uint64_t{8}, kWhat);
  for (uint32_t number = 0; number < count; ++number) {
    const auto header = ReadAt<EntryHeader>(rest, 0, kWhat);
    FatbinEntry& member = entries.emplace_back(Describe(header, rest));
    member.codec = group.codec;
    member.payload = group.payload;
    member.unpacked_size = header.padded_payload_size;
    member.concatenated_size =
        group.codec == FatbinEntry::Codec::kNone ? group.payload.size() : group.unpacked_size;
    member.concatenated_offset = header.size;
    // Each part of a header has a NUL after it, and is padded to eight bytes.
    uint64_t end = sizeof header;
    const auto pass = [&](uint64_t offset, uint64_t bytes) {
      end = std::max(end, (offset + bytes + 8) / 8 * 8);
    };
    if (header.name_offset != 0) pass(header.name_offset, header.name_size);
    if (header.extension_offset != 0) {
      const auto [offset, bytes] =
          ReadAt<std::array<uint32_t, 2>>(rest, header.extension_offset, kWhat);
      pass(offset, bytes);
    }
    rest.remove_prefix(std::min<uint64_t>(end, rest.size()));
  }
}

std::string Decode(const FatbinEntry& entry, uint64_t unpacked_size) {
  using Codec = FatbinEntry::Codec;
  if (entry.codec == Codec::kNone) return CopyOf(entry.payload);
  // No codec packs code that tightly, so the size is wrong, and must not be allocated.
  if (unpacked_size > kMaxUnpackedBytes || unpacked_size > (entry.payload.size() << 15))
    Fail(Code::kInvalid, "damaged: an entry claims to unpack to {}", FormatSize(unpacked_size));
  std::string code = Zeros(unpacked_size);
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
    const FatbinEntry entry = ConsumeEntry(entries);
    if (entry.kind == kConcatenation) {
      AddMembers(entry, result);
    } else {
      result.push_back(entry);
    }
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
  if (entry.codec == FatbinEntry::Codec::kUnknown || !entry.has_known_kind() ||
      entry.kind == FatbinEntry::Kind::kLtoIr)
    return {};
  if (entry.concatenated_size == 0) return Decode(entry, entry.unpacked_size);
  std::string all = Decode(entry, entry.concatenated_size);
  const std::string_view code =
      Slice(all, entry.concatenated_offset, entry.unpacked_size, "a concatenated entry");
  return Narrow(std::move(all), code);
}

uint64_t FatbinSize(std::string_view start) {
  const auto header = ReadAt<Header>(start, 0, "a fatbin's header");
  return header.size + header.entries_size;
}

std::string AsImage(const FatbinEntry& entry) {
  return entry.whole.empty() ? Unpack(entry) : FatbinOf({entry.whole});
}

std::string MergeFatbins(std::span<const std::string_view> fatbins) {
  std::vector<std::string_view> entries;
  for (std::string_view fatbin : fatbins) entries.push_back(ConsumeEntries(fatbin));
  return FatbinOf(entries);
}

}  // namespace archd::impl
