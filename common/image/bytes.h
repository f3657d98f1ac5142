// Bounds-checked reading of binary formats.
#pragma once

#include <cstring>

#include "common/base/error.h"

namespace archd::impl {

// Both throw kInvalid, naming `what`, if the bytes end too soon.
inline std::string_view Slice(std::string_view bytes, uint64_t offset, uint64_t size,
                              std::string_view what) {
  if (offset > bytes.size() || size > bytes.size() - offset) {
    Fail(Code::kInvalid, "truncated or damaged: {} reaches past the end", what);
  }
  return bytes.substr(offset, size);
}

template <class T>
T ReadAt(std::string_view bytes, uint64_t offset, std::string_view what) {
  T value;
  Slice(bytes, offset, sizeof value, what).copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

}  // namespace archd::impl
