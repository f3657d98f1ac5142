#include "client/launcher/result/package.h"

#include "common/base/compress.h"

namespace archd::impl::launcher {
namespace {

constexpr int kLevel = 9;

}  // namespace

std::string Package::Pack(const Outputs& outputs, Package rest) {
  const std::string compressed = Compress(Encode(outputs), kLevel);
  rest.outputs = compressed;
  return Encode(rest);
}

Outputs Package::UnpackOutputs() const {
  return DecodeInPlace(Decompress(outputs), &Outputs::file);
}

}  // namespace archd::impl::launcher
