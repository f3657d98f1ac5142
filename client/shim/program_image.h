// An image as a program hands it to the driver: with no length, and in any of four forms.
#pragma once

#include "client/doctor/code.h"
#include "client/shim/swap.h"
#include "common/base/files.h"

namespace archd::shim {

// What the CUDA runtime passes for a fatbin.
struct Wrapper {
  uint32_t magic = 0x466243B1;
  uint32_t version = 1;  // 2 for the result of a device link.
  const char* data = nullptr;
  const char* const* units = nullptr;  // In version 2: the fatbins that were linked, then null.
};

class ProgramImage {
 public:
  // Empty for a form that is not known. Throws kInvalid for a damaged one.
  static std::optional<ProgramImage> Read(const Load& load);

  // It has one fatbin.
  const impl::DeviceCode& code() const { return code_; }
  std::string_view bytes() const { return bytes_; }
  const std::optional<Wrapper>& wrapper() const { return wrapper_; }
  // The program or library that it is part of, if any.
  std::string Library() const;
  // For messages.
  std::string Name() const;

 private:
  const char* path_ = nullptr;
  impl::Mapping file_;
  std::optional<Wrapper> wrapper_;
  std::string_view bytes_;
  impl::DeviceCode code_;
};

}  // namespace archd::shim
