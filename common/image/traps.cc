#include "common/image/traps.h"

#include <algorithm>
#include <array>

#include "common/image/elf.h"
#include "common/image/ptx.h"

namespace archd::impl {
namespace {

constexpr std::array<std::string_view, 2> kMessages = {
    "Arch conditional MMA instruction used without targeting",
    "without CUTE_ARCH_MMA_SM90A_ENABLED"};

}  // namespace

bool HasCutlassTrap(std::string_view code) {
  return std::any_of(kMessages.begin(), kMessages.end(), [&](std::string_view message) {
    return ElfFile::Matches(code) ? ScanFor(code, message) : ScanFor(code, PtxBytes(message));
  });
}

}  // namespace archd::impl
