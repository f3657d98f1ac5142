// Finds kernels and variables by the names that their authors wrote.
#pragma once

#include <mutex>
#include <unordered_map>

#include "common/model/action.h"

namespace archd::impl {

// The symbol itself if it is not mangled.
std::string Demangle(const std::string& symbol);

// "void ns::scale<float, 4>(float*)" gives "ns::scale<float, 4>".
std::string ShortName(std::string_view signature);

// Of one list of kernels, or of variables' symbols, which every call must be given. It is filled as
// far as a lookup needs. Thread-safe.
class NameIndex {
 public:
  // Each returns an index, or throws kNotFound with what exists. `name` may be a symbol, a name
  // with or without its namespaces, a signature, or a name expression of the request.
  size_t Find(const std::vector<KernelFacts>& kernels, std::string_view name);
  size_t Find(const Strings& variables, std::string_view name);

 private:
  enum Reading { kExpression, kWhole, kInNamespace, kWithoutArguments, kReadings };

  void Add(Reading reading, std::string name, size_t index);
  void AddSignature(std::string signature);
  size_t Match(std::string_view name, std::string_view what, std::string_view advice) const;

  std::mutex mutex_;
  std::unordered_map<std::string_view, size_t> exact_;
  Strings signatures_;
  std::array<std::unordered_map<std::string, std::vector<size_t>>, kReadings> readings_;
};

}  // namespace archd::impl
