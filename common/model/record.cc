#include "common/model/record.h"

#include <xxhash.h>

#include "common/base/buffer.h"
#include "common/base/compress.h"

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
static_assert(sizeof(Header) == kRecordHeaderBytes);

uint64_t Checksum(std::string_view record, Packing packing) {
  record.remove_prefix(offsetof(Header, key));
  return XXH3_64bits_withSeed(record.data(), record.size(), static_cast<uint64_t>(packing));
}

}  // namespace

std::string SealRecord(const Digest& key, uint64_t stamp, std::string_view body, Packing packing) {
  std::string frame;
  if (packing == Packing::kZstd) body = frame = Compress(body, 3);
  std::string record = WithRoom(sizeof(Header) + body.size());
  record.append(sizeof(Header), '\0').append(body);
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

std::string Record::Body() const {
  return packing_ == Packing::kZstd ? Decompress(body_) : CopyOf(body_);
}

std::string Record::TakeBody(std::string&& bytes) const {
  return packing_ == Packing::kZstd ? Decompress(body_) : Narrow(std::move(bytes), body_);
}

std::optional<std::string> Unseal(const std::optional<std::string_view>& bytes, const Digest& key) {
  const auto record = Record::Open(bytes.value_or(""), key);
  return record ? std::optional(record->Body()) : std::nullopt;
}

uint64_t StampOf(std::string_view record) {
  uint64_t stamp = 0;
  record.copy(reinterpret_cast<char*>(&stamp), sizeof stamp, offsetof(Header, stamp));
  return stamp;
}

std::string BodyOf(std::string_view record) { return Record::Open(record).value().Body(); }

}  // namespace archd::impl
