// The checksummed envelope of everything that archd keeps or sends as a result.
//
//   offset  size  field (little-endian)
//        0     4  "arcd"
//        4     2  format version, 1
//        6     2  0 for a plain body, 1 for a zstd frame
//        8     8  XXH3-64 of all that follows
//       16    32  the key that the record belongs under
//       48     8  stamp: compile time in ms on the daemon, the daemon's epoch in a local cache
//       56        body
#pragma once

#include "common/base/digest.h"

namespace archd::impl {

inline constexpr size_t kRecordHeaderBytes = 56;

enum class Packing : uint16_t { kPlain, kZstd };

std::string SealRecord(const Digest& key, uint64_t stamp, std::string_view body, Packing packing);

// A checked view into the bytes of a record.
class Record {
 public:
  // Empty if the bytes are damaged or of another format version.
  static std::optional<Record> Open(std::string_view bytes);
  // Also empty if they were sealed under another key.
  static std::optional<Record> Open(std::string_view bytes, const Digest& key);

  uint64_t stamp() const { return stamp_; }
  // Throws kInvalid.
  std::string Body() const;
  // The same, given the string that was opened, whose memory it reuses.
  std::string TakeBody(std::string&& bytes) const;

 private:
  Digest key_;
  uint64_t stamp_ = 0;
  Packing packing_ = Packing::kPlain;
  std::string_view body_;
};

// The body, if there are bytes and they are a whole record under `key`.
std::optional<std::string> Unseal(const std::optional<std::string_view>& bytes, const Digest& key);

// For a record that is known to be whole.
uint64_t StampOf(std::string_view record);
std::string BodyOf(std::string_view record);

}  // namespace archd::impl
