// Finds kernels and variables by the names that their authors wrote.
#pragma once

#include "common/model/action.h"

namespace archd::impl {

// The symbol itself if it is not mangled.
std::string Demangle(const std::string& symbol);

// "void ns::scale<float, 4>(float*)" gives "ns::scale<float, 4>".
std::string ShortName(std::string_view signature);

// Each returns an index, or throws kNotFound with what exists. `name` may be a symbol, a name with
// or without its namespaces, a signature, or a name expression of the request.
size_t FindKernel(const std::vector<KernelFacts>& kernels, std::string_view name);
size_t FindVariable(const Strings& symbols, std::string_view name);

}  // namespace archd::impl
