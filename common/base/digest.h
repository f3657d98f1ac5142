// SHA-256 digests, and keys made of tagged fields.
#pragma once

#include <array>
#include <cstring>
#include <functional>

#include "common/base/field.h"
#include "common/base/text.h"

namespace archd::impl {

struct Digest {
  std::array<char, 32> data{};

  static Digest Of(std::string_view content);
  // Throws kInvalid unless there are 32 `bytes`.
  static Digest FromBytes(std::string_view bytes);
  static Digest FromHex(const std::string& digits);

  std::string_view bytes() const { return {data.data(), data.size()}; }
  std::string Short() const { return Hex(bytes().substr(0, 8)); }
  uint64_t Number() const {
    uint64_t number = 0;
    std::memcpy(&number, data.data(), sizeof number);
    return number;
  }
  bool empty() const { return *this == Digest(); }
  auto operator<=>(const Digest&) const = default;
};

struct KeyField {
  std::string tag;
  std::string value;
  bool operator==(const KeyField&) const = default;

  static void Fields(auto& m, auto visit) { visit(Field{1, m.tag}, Field{2, m.value}); }
};

// Hashes length-prefixed tags and values, so that no two lists of fields share a key.
class KeyBuilder {
 public:
  // With `trace`, every field is also appended there in readable form.
  explicit KeyBuilder(std::string_view purpose, std::vector<KeyField>* trace = nullptr);

  KeyBuilder& Add(std::string_view tag, std::string_view value);
  KeyBuilder& Add(std::string_view tag, const Digest& value);
  KeyBuilder& Add(std::string_view tag, uint64_t value);
  KeyBuilder& AddEach(std::string_view tag, const Strings& values);
  Digest Finish() const { return Digest::Of(text_); }

 private:
  void Write(std::string_view bytes);

  std::string text_;
  std::vector<KeyField>* trace_;
};

}  // namespace archd::impl

template <>
struct std::hash<archd::impl::Digest> {
  size_t operator()(const archd::impl::Digest& digest) const { return digest.Number(); }
};
