// How a struct says which Protobuf field each of its members is. codec.h does the rest.
#pragma once

#include <cstdint>

namespace archd::impl {

template <class T>
struct Field {
  uint32_t number;
  T& value;
};

}  // namespace archd::impl
