#include "common/model/record.h"

#include <xxhash.h>
#include <zstd.h>

#include <memory>

#include "common/base/error.h"

namespace archd::impl {
namespace {

struct Header {
  std::array<char, 4> magic{'a', 'r', 'c', 'd'};
  uint16_t version = 1;
  Packing packing = Packing::kPlain;
  uint64_t checksum = 0;
  Digest key;
  uint64_t stamp = 0;
};
static_assert(sizeof(Header) == 56);

constexpr uint64_t kMostBodyBytes = 1ULL << 30;

uint64_t Checksum(std::string_view record, Packing packing) {
  record.remove_prefix(offsetof(Header, key));
  return XXH3_64bits_withSeed(record.data(), record.size(), static_cast<uint64_t>(packing));
}

}  // namespace

std::string SealRecord(const Digest& key, uint64_t stamp, std::string_view body, Packing packing) {
  std::string record(sizeof(Header), '\0');
  if (packing == Packing::kZstd) {
    const size_t bound = ZSTD_compressBound(body.size());
    record.resize(sizeof(Header) + bound);
    const size_t size = ZSTD_compress(&record[sizeof(Header)], bound, body.data(), body.size(), 3);
    if (ZSTD_isError(size) != 0) Fail(Code::kInternal, "zstd: {}", ZSTD_getErrorName(size));
    record.resize(sizeof(Header) + size);
  } else {
    record += body;
  }
  const Header header{.packing = packing, .key = key, .stamp = stamp};
  std::memcpy(record.data(), &header, sizeof header);
  const uint64_t checksum = Checksum(record, packing);
  std::memcpy(&record[offsetof(Header, checksum)], &checksum, sizeof checksum);
  return record;
}

std::optional<Record> Record::Open(std::string_view bytes) {
  Header header;
  if (bytes.size() < sizeof header) return std::nullopt;
  std::memcpy(&header, bytes.data(), sizeof header);
  if (header.magic != Header().magic || header.version != Header().version ||
      header.packing > Packing::kZstd || header.checksum != Checksum(bytes, header.packing)) {
    return std::nullopt;
  }
  Record record;
  record.key_ = header.key;
  record.stamp_ = header.stamp;
  record.packing_ = header.packing;
  record.body_ = bytes.substr(sizeof header);
  return record;
}

std::optional<Record> Record::Open(std::string_view bytes, const Digest& key) {
  auto record = Open(bytes);
  if (record && record->key_ != key) return std::nullopt;
  return record;
}

std::string_view Record::Body(std::string& buffer) const {
  if (packing_ == Packing::kPlain) return body_;
  const uint64_t size = ZSTD_getFrameContentSize(body_.data(), body_.size());
  if (size > kMostBodyBytes) Fail(Code::kInvalid, "a record states no size that it could have");
  buffer.resize(size);
  if (ZSTD_decompress(buffer.data(), size, body_.data(), body_.size()) != size) {
    Fail(Code::kInvalid, "a record does not unpack");
  }
  return buffer;
}

uint64_t StampOf(std::string_view record) {
  uint64_t stamp = 0;
  record.copy(reinterpret_cast<char*>(&stamp), sizeof stamp, offsetof(Header, stamp));
  return stamp;
}

std::string BodyOf(std::string_view record) {
  std::string buffer;
  const std::string_view body = Record::Open(record).value().Body(buffer);
  return buffer.empty() ? std::string(body) : buffer;
}

}  // namespace archd::impl
