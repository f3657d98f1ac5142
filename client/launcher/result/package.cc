#include "client/launcher/result/package.h"

#include "common/base/compress.h"

namespace archd::impl::launcher {
namespace {

constexpr int kLevel = 9;

}  // namespace

std::string Package::Pack(const Outputs& outputs, std::vector<StageResult> stages, Package rest) {
  const std::string plain = Encode(outputs);
  const std::string first = Compress(plain, kLevel);
  const std::string second = Compress(Encode(StageList{std::move(stages)}), kLevel, plain);
  rest.outputs = first;
  rest.stages = second;
  return Encode(rest);
}

Outputs Package::UnpackOutputs() const {
  return DecodeInPlace(Decompress(outputs), &Outputs::file);
}

std::vector<StageResult> Package::UnpackStages() const {
  return Decode<StageList>(Decompress(stages, Decompress(outputs))).stages;
}

}  // namespace archd::impl::launcher
