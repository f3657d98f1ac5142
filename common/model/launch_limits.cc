#include "common/model/launch_limits.h"

#include <algorithm>

namespace archd::impl {
namespace {

constexpr uint32_t kWarp = 32;
constexpr uint32_t kMaxThreads = 1024;

// Shared memory of a block that has opted in. Unknown architectures are not judged.
std::optional<uint32_t> SharedKiB(uint32_t sm) {
  if (sm < 70) return 48;
  switch (sm) {
    case 70:
    case 72:
      return 96;
    case 75:
      return 64;
    case 80:
    case 87:
      return 163;
    case 86:
    case 88:
    case 89:
    case 120:
    case 121:
      return 99;
    case 90:
    case 100:
    case 101:
    case 103:
    case 110:
      return 227;
    case 107:
      return 327;
    default:
      return std::nullopt;
  }
}

uint32_t RegistersPerBlock(uint32_t sm) { return sm == 53 || sm == 62 ? 32768 : 65536; }

uint64_t RoundUp(uint64_t value, uint64_t step) { return (value + step - 1) / step * step; }

// Registers are handed out 256 at a time to each warp, and warps four at a time.
uint64_t RegistersNeeded(const KernelFacts& kernel, uint32_t sm, uint64_t threads) {
  return RoundUp(uint64_t{kernel.registers} * kWarp, 256) *
         RoundUp(RoundUp(threads, kWarp) / kWarp, sm == 60 ? 2 : 4);
}

std::string Spell(const Extent& extent) { return Format("{}x{}x{}", extent.x, extent.y, extent.z); }

class Findings {
 public:
  void AtMost(uint64_t value, uint64_t limit, std::string_view what, std::string_view whose) {
    if (value <= limit) return;
    lines.push_back(
        Format("{}: {}, which is {} over {} of {}", what, value, value - limit, whose, limit));
  }
  void AtMost(const Extent& value, const Extent& limit, std::string_view what) {
    if (value.x == 0 || value.y == 0 || value.z == 0) {
      lines.push_back(Format("the {} {} is empty", what, Spell(value)));
    }
    AtMost(value.x, limit.x, Format("{} x", what), "the limit");
    AtMost(value.y, limit.y, Format("{} y", what), "the limit");
    AtMost(value.z, limit.z, Format("{} z", what), "the limit");
  }

  Strings lines;
};

void CheckCluster(const KernelFacts& kernel, uint32_t sm, const LaunchShape& shape,
                  Findings& found) {
  const Extent cluster = shape.cluster.count() != 0 ? shape.cluster : kernel.cluster;
  if (cluster.count() == 0) return;
  if (sm < 90 && cluster.count() > 1) {
    found.lines.push_back(Format("clusters need sm_90 or newer, not sm_{}", sm));
  }
  if (kernel.cluster.count() != 0 && cluster != kernel.cluster) {
    found.lines.push_back(Format("the cluster is {}, but the kernel is compiled for {}",
                                 Spell(cluster), Spell(kernel.cluster)));
  }
  if (KnowsLimits(sm))
    found.AtMost(cluster.count(), sm >= 120 ? 8 : 16, "blocks per cluster", "the limit");
  if (shape.grid.x % cluster.x != 0 || shape.grid.y % cluster.y != 0 ||
      shape.grid.z % cluster.z != 0) {
    found.lines.push_back(Format("the grid {} is not a multiple of the cluster {}",
                                 Spell(shape.grid), Spell(cluster)));
  }
}

}  // namespace

bool KnowsLimits(uint32_t sm) { return SharedKiB(sm).has_value(); }

uint32_t LargestBlock(const KernelFacts& kernel, uint32_t sm) {
  uint32_t threads = kMaxThreads;
  while (threads > 0 && RegistersNeeded(kernel, sm, threads) > RegistersPerBlock(sm))
    threads -= kWarp;
  if (kernel.launch_bound != 0) threads = std::min(threads, kernel.launch_bound);
  if (kernel.required_block.count() != 0) {
    threads = std::min<uint64_t>(threads, kernel.required_block.count());
  }
  return threads;
}

Strings BrokenLimits(const KernelFacts& kernel, uint32_t sm, const LaunchShape& shape) {
  Findings found;
  const std::string device_limit = Format("sm_{}'s limit", sm);
  const uint64_t threads = shape.block.count();
  found.AtMost(shape.grid, {INT32_MAX, 65535, 65535}, "grid");
  found.AtMost(shape.block, {UINT32_MAX, UINT32_MAX, 64}, "block");
  found.AtMost(threads, kMaxThreads, "threads per block", "the limit");
  if (kernel.launch_bound != 0) {
    found.AtMost(threads, kernel.launch_bound, "threads per block",
                 "the kernel's __launch_bounds__");
  }
  if (kernel.required_block.count() != 0 && shape.block != kernel.required_block) {
    found.lines.push_back(Format("the block is {}, but the kernel is compiled for {}",
                                 Spell(shape.block), Spell(kernel.required_block)));
  }
  if (threads <= kMaxThreads) {
    found.AtMost(RegistersNeeded(kernel, sm, threads), RegistersPerBlock(sm),
                 Format("registers per block ({} per thread, so at most {} threads)",
                        kernel.registers, LargestBlock(kernel, sm)),
                 device_limit);
  }
  if (const auto kib = SharedKiB(sm)) {
    found.AtMost(uint64_t{kernel.shared_bytes} + shape.shared_bytes, uint64_t{*kib} * 1024,
                 Format("bytes of shared memory ({} static, {} dynamic)", kernel.shared_bytes,
                        shape.shared_bytes),
                 device_limit);
  }
  CheckCluster(kernel, sm, shape, found);
  return std::move(found.lines);
}

Extent ParseExtent(std::string_view text) {
  std::array<uint32_t, 3> sizes{1, 1, 1};
  const auto parts = Split(text, "xX, ");
  bool valid = !parts.empty() && parts.size() <= sizes.size();
  for (size_t i = 0; valid && i < parts.size(); ++i) {
    const uint64_t size = ParseNumber(parts[i]).value_or(UINT64_MAX);
    valid = size <= UINT32_MAX;
    sizes[i] = static_cast<uint32_t>(size);
  }
  if (!valid) Fail(Code::kInvalid, "'{}' is not a shape; write it like 256 or 16x16", text);
  return {sizes[0], sizes[1], sizes[2]};
}

}  // namespace archd::impl
