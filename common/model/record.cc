#include "common/model/record.h"

#include <xxhash.h>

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
  std::string record(sizeof(Header), '\0');
  if (packing == Packing::kZstd) {
    record += Compress(body, 3);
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
  buffer = Decompress(body_);
  return buffer;
}

std::string Record::TakeBody(std::string&& bytes) const {
  if (packing_ == Packing::kZstd) return Decompress(body_);
  return std::move(bytes.erase(0, sizeof(Header)));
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
