// GPU architectures, CUDA versions, and the rules that relate them.
#pragma once

#include <compare>

#include "common/base/text.h"

namespace archd::impl {

// The version of a toolkit, or the newest one that a driver supports. 0.0 means "not stated".
struct CudaVersion {
  uint32_t major = 0;
  uint32_t minor = 0;

  // "12.4", "12", "12.4.1"; or a driver's own number, such as "550.54.14". Throws kInvalid.
  static CudaVersion Parse(std::string_view text);
  // The last release in archd's tables.
  static CudaVersion NewestKnown();
  // As from cuDriverGetVersion: 12040.
  static CudaVersion FromNumber(int number);
  // The first version whose driver compiles PTX of this ISA version.
  static CudaVersion ForPtx(uint32_t isa_major, uint32_t isa_minor);

  std::string ToString() const;
  // The oldest Linux driver branch that supports this version, or 0 if it is not in the table.
  uint32_t DriverBranch() const;
  // Whether `pin`, "12" or "12.9", means this version. Throws kInvalid.
  bool Matches(std::string_view pin) const;
  explicit operator bool() const { return major != 0; }
  auto operator<=>(const CudaVersion&) const = default;
};

// What code is compiled for, or the device that asks for code.
struct Target {
  enum class Kind : uint8_t {
    kDevice,  // "8.6": whatever suits a device of this compute capability.
    kCubin,   // "sm_86".
    kPtx,     // "compute_86".
  };
  enum class Suffix : uint8_t {
    kNone,
    kFamily,  // "f": features shared by one family of GPUs.
    kExact,   // "a": all features of exactly this GPU.
  };

  uint32_t sm = 0;  // 10 * major + minor.
  Suffix suffix = Suffix::kNone;
  Kind kind = Kind::kCubin;

  static Target Device(uint32_t sm) { return {sm, Suffix::kNone, Kind::kDevice}; }
  // "sm_90a", "compute_90", "90a", "86-real", "86-virtual", "8.6", "9.0a". Throws kInvalid.
  static Target Parse(std::string_view text);
  // Several, between commas, semicolons or spaces, without repeats.
  static std::vector<Target> ParseList(std::string_view text);

  std::string ToString() const;
  std::string Number() const;  // "90a".
  Target As(Kind other) const { return {sm, suffix, other}; }
  bool is_ptx() const { return kind == Kind::kPtx; }
  explicit operator bool() const { return sm != 0; }
  auto operator<=>(const Target&) const = default;
};

enum class Fit : uint8_t {
  kNo,
  kNotGuaranteed,  // Across the line between desktop and Tegra GPUs, where reports disagree.
  kYes,
};
// Whether a cubin or PTX `image` suits a device of capability `sm`, the driver aside.
Fit RunsOn(const Target& image, uint32_t sm);

// The oldest toolkit that compiles for `target`, and the newest (0.0 while it is still supported).
CudaVersion FirstToolkit(const Target& target);
CudaVersion LastToolkit(uint32_t sm);

}  // namespace archd::impl
