// Turns plain structs into bytes and back, for the wire, for workers and for disk.
//
// A struct takes part by giving each member its field number:
//
//   static void Fields(auto& m, auto visit) { visit(Field{1, m.path}, Field{2, m.digest}); }
//
// The encoding is Protobuf's, so these structs are the messages of proto/ without the Protobuf
// library in the process. A number is never given to another member, even after its own is gone.
#pragma once

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "common/base/buffer.h"
#include "common/base/digest.h"
#include "common/base/error.h"
#include "common/base/field.h"

namespace archd::impl {
namespace codec {

template <class T>
concept Message = requires(T& message) { T::Fields(message, nullptr); };
// Travels as its spelling; the default value is left out.
template <class T>
concept Spelt = requires(const T& value) { T::Parse(value.ToString()); };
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
  T::Fields(message, [&](auto... field) { (Put(out, field.number, field.value), ...); });
}

struct Reading {
  int64_t budget;  // The memory that lists may still take: two bytes can ask for a whole struct.
  const std::string* skipped = nullptr;  // This member stays empty,
  std::string_view skipped_bytes;        // and its content is noted here.
};

template <Message T>
void GetMessage(protozero::pbf_reader in, T& message, Reading& reading);

template <class T>
void Get(protozero::pbf_reader& in, T& value, Reading& reading) {
  using protozero::pbf_wire_type;
  if (in.wire_type() != (Number<T> ? pbf_wire_type::varint : pbf_wire_type::length_delimited)) {
    Fail(Code::kInvalid, "malformed message: field {} has the wrong type", in.tag());
  }
  if constexpr (Message<T>) {
    GetMessage(in.get_message(), value, reading);
  } else if constexpr (Number<T>) {
    value = static_cast<T>(in.get_uint64());
  } else {
    const protozero::data_view view = in.get_view();
    const std::string_view bytes(view.data(), view.size());
    if constexpr (Spelt<T>) {
      value = T::Parse(bytes);
    } else if constexpr (std::is_same_v<T, Digest>) {
      value = Digest::FromBytes(bytes);
    } else if constexpr (std::is_same_v<T, std::string_view>) {
      value = bytes;
    } else if (&value == reading.skipped) {
      reading.skipped_bytes = bytes;
    } else {
      value = CopyOf(bytes);
    }
  }
}

template <class T>
void Get(protozero::pbf_reader& in, std::vector<T>& values, Reading& reading) {
  reading.budget -= sizeof(T);
  if (reading.budget < 0)
    Fail(Code::kLimit, "a message holds more list entries than its size explains");
  Get(in, values.emplace_back(), reading);
}

template <Message T>
void GetMessage(protozero::pbf_reader in, T& message, Reading& reading) {
  while (in.next()) {
    const auto read = [&](auto field) {
      if (field.number != in.tag()) return false;
      Get(in, field.value, reading);
      return true;
    };
    T::Fields(message, [&](auto... field) {
      if (!(read(field) || ...)) in.skip();
    });
  }
}

// Returns the content of `skipped`.
template <Message T>
std::string_view Read(std::string_view bytes, T& message, const std::string* skipped) {
  Reading reading{(int64_t{16} << 20) + 8 * static_cast<int64_t>(bytes.size()), skipped};
  try {
    GetMessage(protozero::pbf_reader(bytes.data(), bytes.size()), message, reading);
  } catch (const protozero::exception& error) {
    Fail(Code::kInvalid, "malformed message: {}", error.what());
  }
  return reading.skipped_bytes;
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
  codec::Read(bytes, message, nullptr);
  return message;
}

// The same for a message with no views, whose member `large` takes over the memory of `bytes`.
template <codec::Message T>
T DecodeInPlace(std::string bytes, std::string T::* large) {
  T message{};
  const std::string_view content = codec::Read(bytes, message, &(message.*large));
  message.*large = Narrow(std::move(bytes), content);
  return message;
}

}  // namespace archd::impl
