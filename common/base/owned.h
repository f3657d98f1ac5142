// An object of a C library, with the function that frees it.
#pragma once

#include <memory>

namespace archd::impl {

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

}  // namespace archd::impl
