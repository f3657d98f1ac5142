#include "common/base/digest.h"

// The EVP interface reads OpenSSL's configuration and starts its providers: a millisecond, and
// megabytes of code in the client library. These three calls use the same assembly.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>

#include "common/base/error.h"

namespace archd::impl {

Digest Digest::Of(std::string_view content) {
  Digest digest;
  SHA256_CTX context;
  SHA256_Init(&context);
  SHA256_Update(&context, content.data(), content.size());
  SHA256_Final(reinterpret_cast<unsigned char*>(digest.data.data()), &context);
  return digest;
}

Digest Digest::FromBytes(std::string_view bytes) {
  Digest digest;
  if (bytes.size() != digest.data.size()) {
    Fail(Code::kInvalid, "a digest has 32 bytes, not {}", bytes.size());
  }
  bytes.copy(digest.data.data(), bytes.size());
  return digest;
}

Digest Digest::FromHex(const std::string& digits) {
  std::string bytes(digits.size() / 2, '\0');
  for (size_t at = 0; at < bytes.size(); ++at)
    bytes[at] = static_cast<char>(strtol(digits.substr(2 * at, 2).c_str(), nullptr, 16));
  return FromBytes(bytes);
}

KeyBuilder::KeyBuilder(std::string_view purpose, std::vector<KeyField>* trace) : trace_(trace) {
  text_.reserve(256);
  Write(purpose);
}

KeyBuilder& KeyBuilder::Add(std::string_view tag, std::string_view value) {
  Write(tag);
  Write(value);
  if (trace_ != nullptr) trace_->push_back({std::string(tag), std::string(value)});
  return *this;
}

KeyBuilder& KeyBuilder::Add(std::string_view tag, const Digest& value) {
  Add(tag, value.bytes());
  if (trace_ != nullptr) trace_->back().value = Hex(value.bytes());
  return *this;
}

KeyBuilder& KeyBuilder::Add(std::string_view tag, uint64_t value) {
  return Add(tag, std::to_string(value));
}

KeyBuilder& KeyBuilder::AddEach(std::string_view tag, const Strings& values) {
  for (const std::string& value : values) Add(tag, value);
  return *this;
}

void KeyBuilder::Write(std::string_view bytes) {
  const auto size = static_cast<uint32_t>(bytes.size());
  text_.append(reinterpret_cast<const char*>(&size), sizeof size).append(bytes);
}

}  // namespace archd::impl
