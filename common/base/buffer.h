// Strings that may hold many megabytes, for which page faults cost more than any copy.
#pragma once

#include <string>

namespace archd::impl {

// An empty string with room for `size` bytes, in huge pages where that pays.
std::string WithRoom(size_t size);
std::string Zeros(size_t size);
inline std::string CopyOf(std::string_view bytes) {
  return std::move(WithRoom(bytes.size()).append(bytes));
}

// `part` of `whole`, in the memory that `whole` had.
std::string Narrow(std::string&& whole, std::string_view part);

}  // namespace archd::impl
