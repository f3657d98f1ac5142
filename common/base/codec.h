// Turns plain structs into bytes and back, for the wire, for workers and for disk.
//
// A struct takes part by listing its members:
//
//   static auto Fields(auto& m) { return std::tie(m.path, m.digest); }
//
// The encoding is Protobuf's, with each member's position as its field number, so these structs
// are the messages of proto/ without the Protobuf library in the process. Members may only be
// appended to the list.
#pragma once

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <tuple>

#include "common/base/digest.h"
#include "common/base/error.h"

namespace archd::impl {
namespace codec {

template <class T>
concept Message = requires(T& message) {
  T::Fields(message);
};
// Travels as its spelling; the default value is left out.
template <class T>
concept Spelt = requires(const T& value) {
  T::Parse(value.ToString());
};
template <class T>
concept Number = std::is_integral_v<T> || std::is_enum_v<T>;

template <Message T>
void PutMessage(protozero::pbf_writer& out, const T& message);

template <class T>
void PutElement(protozero::pbf_writer& out, uint32_t tag, const T& value) {
  if constexpr (Message<T>) {
    std::string nested;  // protozero's own nesting drops empty messages, which would shift lists.
    protozero::pbf_writer writer(nested);
    PutMessage(writer, value);
    out.add_bytes(tag, nested);
  } else if constexpr (Number<T>) {
    out.add_uint64(tag, static_cast<uint64_t>(value));
  } else if constexpr (Spelt<T>) {
    out.add_bytes(tag, value.ToString());
  } else if constexpr (std::is_same_v<T, Digest>) {
    out.add_bytes(tag, value.data.data(), value.data.size());
  } else {
    out.add_bytes(tag, value.data(), value.size());
  }
}

template <class T>
void Put(protozero::pbf_writer& out, uint32_t tag, const T& value) {
  if constexpr (!Message<T>) {
    if (value == T()) return;
  }
  PutElement(out, tag, value);
}

template <class T>
void Put(protozero::pbf_writer& out, uint32_t tag, const std::vector<T>& values) {
  for (const T& value : values) PutElement(out, tag, value);
}

template <Message T>
void PutMessage(protozero::pbf_writer& out, const T& message) {
  uint32_t tag = 0;
  std::apply([&](const auto&... field) { (Put(out, ++tag, field), ...); }, T::Fields(message));
}

// `budget` is the memory that lists may still take: two bytes of input can ask for a whole struct.
template <Message T>
void GetMessage(protozero::pbf_reader in, T& message, int64_t& budget);

template <class T>
void Get(protozero::pbf_reader& in, T& value, int64_t& budget) {
  using protozero::pbf_wire_type;
  if (in.wire_type() != (Number<T> ? pbf_wire_type::varint : pbf_wire_type::length_delimited)) {
    Fail(Code::kInvalid, "malformed message: field {} has the wrong type", in.tag());
  }
  if constexpr (Message<T>) {
    GetMessage(in.get_message(), value, budget);
  } else if constexpr (Number<T>) {
    value = static_cast<T>(in.get_uint64());
  } else {
    const protozero::data_view view = in.get_view();
    const std::string_view bytes(view.data(), view.size());
    if constexpr (Spelt<T>) {
      value = T::Parse(bytes);
    } else if constexpr (std::is_same_v<T, Digest>) {
      value = Digest::FromBytes(bytes);
    } else {
      value = bytes;
    }
  }
}

template <class T>
void Get(protozero::pbf_reader& in, std::vector<T>& values, int64_t& budget) {
  budget -= sizeof(T);
  if (budget < 0) Fail(Code::kLimit, "a message holds more list entries than its size explains");
  Get(in, values.emplace_back(), budget);
}

template <Message T>
void GetMessage(protozero::pbf_reader in, T& message, int64_t& budget) {
  while (in.next()) {
    uint32_t tag = 0;
    const auto read = [&](auto& field) {
      if (++tag != in.tag()) return false;
      Get(in, field, budget);
      return true;
    };
    if (!std::apply([&](auto&... field) { return (read(field) || ...); }, T::Fields(message))) {
      in.skip();
    }
  }
}

}  // namespace codec

template <codec::Message T>
std::string Encode(const T& message) {
  std::string bytes;
  protozero::pbf_writer out(bytes);
  codec::PutMessage(out, message);
  return bytes;
}

// Throws kInvalid. Members of type string_view point into `bytes`.
template <codec::Message T>
T Decode(std::string_view bytes) {
  T message{};
  int64_t budget = (int64_t{16} << 20) + 8 * static_cast<int64_t>(bytes.size());
  try {
    codec::GetMessage(protozero::pbf_reader(bytes.data(), bytes.size()), message, budget);
  } catch (const protozero::exception& error) {
    Fail(Code::kInvalid, "malformed message: {}", error.what());
  }
  return message;
}

}  // namespace archd::impl
