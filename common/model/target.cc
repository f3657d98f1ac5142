#include "common/model/target.h"

#include <algorithm>
#include <array>

#include "common/base/error.h"

namespace archd::impl {
namespace {

struct Release {
  CudaVersion version;
  uint32_t ptx;     // 10 * major + minor of the PTX ISA that it writes.
  uint32_t branch;  // The Linux driver branch released with it.
};
constexpr auto kReleases = std::to_array<Release>({
    {{10, 0}, 63, 410}, {{10, 1}, 64, 418}, {{10, 2}, 65, 440}, {{11, 0}, 70, 450},
    {{11, 1}, 71, 455}, {{11, 2}, 72, 460}, {{11, 3}, 73, 465}, {{11, 4}, 74, 470},
    {{11, 5}, 75, 495}, {{11, 6}, 76, 510}, {{11, 7}, 77, 515}, {{11, 8}, 78, 520},
    {{12, 0}, 80, 525}, {{12, 1}, 81, 530}, {{12, 2}, 82, 535}, {{12, 3}, 83, 545},
    {{12, 4}, 84, 550}, {{12, 5}, 85, 555}, {{12, 6}, 85, 560}, {{12, 7}, 86, 565},
    {{12, 8}, 87, 570}, {{12, 9}, 88, 575}, {{13, 0}, 90, 580}, {{13, 1}, 91, 590},
    {{13, 2}, 92, 595}, {{13, 3}, 93, 610}, {{13, 4}, 94, 615}, {{13, 5}, 95, 620},
});

struct Debut {
  uint32_t sm;
  CudaVersion toolkit;
};
// Architectures that came after CUDA 10.
constexpr auto kDebuts = std::to_array<Debut>({
    {80, {11, 0}},
    {86, {11, 1}},
    {87, {11, 4}},
    {88, {13, 0}},
    {89, {11, 8}},
    {90, {11, 8}},
    {100, {12, 8}},
    {101, {12, 8}},
    {103, {12, 9}},
    {107, {13, 4}},
    {110, {13, 0}},
    {120, {12, 8}},
    {121, {12, 9}},
});

bool IsTegra(uint32_t sm) { return sm == 53 || sm == 62 || sm == 72 || sm == 87 || sm == 88; }

// Thor was sm_101 before CUDA 13 and belongs to the 11x family.
uint32_t Family(uint32_t sm) { return sm == 101 ? 11 : sm / 10; }

}  // namespace

CudaVersion CudaVersion::Parse(std::string_view text) {
  const std::string lower = Lower(Trim(text));
  std::string_view rest = lower;
  if (Consume(rest, "cuda") || Consume(rest, "r") || Consume(rest, "v")) rest = Trim(rest);
  const auto parts = Split(rest, ".");
  const bool numeric = !parts.empty() && parts.size() <= 3 &&
                       std::all_of(parts.begin(), parts.end(), [](std::string_view part) {
                         return part.size() <= 3 && ParseNumber(part);
                       });
  const auto major = numeric ? static_cast<uint32_t>(*ParseNumber(parts[0])) : 0;
  if (major >= 1 && major < 100) {
    return {major, parts.size() > 1 ? static_cast<uint32_t>(*ParseNumber(parts[1])) : 0};
  }
  if (major > kReleases.back().branch) {
    Fail(Code::kInvalid,
         "the driver {} is unknown: the newest that archd knows is R{}. Give the CUDA version that "
         "nvidia-smi shows for it, such as {}",
         Trim(text), kReleases.back().branch, NewestKnown().ToString());
  }
  for (auto release = kReleases.rbegin(); release != kReleases.rend(); ++release) {
    if (release->branch <= major) return release->version;
  }
  Fail(Code::kInvalid, "'{}' is not a CUDA version; write it like 12.4", text);
}

CudaVersion CudaVersion::NewestKnown() { return kReleases.back().version; }

CudaVersion CudaVersion::FromNumber(int number) {
  return {static_cast<uint32_t>(number / 1000), static_cast<uint32_t>(number % 1000 / 10)};
}

CudaVersion CudaVersion::ForPtx(uint32_t isa_major, uint32_t isa_minor) {
  for (const Release& release : kReleases) {
    if (release.ptx / 10 > isa_major ||
        (release.ptx / 10 == isa_major && release.ptx % 10 >= isa_minor)) {
      return release.version;
    }
  }
  return {isa_major + 4, isa_minor};  // The two have counted in step since CUDA 13.
}

std::string CudaVersion::ToString() const { return Format("{}.{}", major, minor); }

bool CudaVersion::Matches(std::string_view pin) const {
  const CudaVersion pinned = Parse(pin);
  return pin.contains('.') ? *this == pinned : major == pinned.major;
}

uint32_t CudaVersion::DriverBranch() const {
  for (const Release& release : kReleases) {
    if (release.version == *this) return release.branch;
  }
  return 0;
}

Target Target::Parse(std::string_view text) {
  const std::string lower = Lower(Trim(text));
  std::string_view rest = lower;
  Target target;
  if (Consume(rest, "compute_")) {
    target.kind = Kind::kPtx;
  } else if (Consume(rest, "sm")) {
    Consume(rest, "_");
  }
  const bool prefixed = rest.size() != lower.size();
  std::string digits(ConsumeWhile(rest, IsDigit));
  const bool dotted = !prefixed && rest.size() >= 2 && rest[0] == '.' && IsDigit(rest[1]);
  if (dotted) {
    digits += rest[1];
    rest.remove_prefix(2);
  }
  if (Consume(rest, "a")) {
    target.suffix = Suffix::kExact;
  } else if (Consume(rest, "f")) {
    target.suffix = Suffix::kFamily;
  } else if (dotted) {
    target.kind = Kind::kDevice;
  }
  if (!prefixed && !dotted && !Consume(rest, "-real") && Consume(rest, "-virtual")) {
    target.kind = Kind::kPtx;
  }
  if (!rest.empty() || digits.size() < 2 || digits.size() > 3 || digits[0] == '0') {
    Fail(Code::kInvalid,
         "'{}' is not an architecture; write it like sm_86, sm_90a, compute_90 or 8.6", text);
  }
  target.sm = *ParseNumber(digits);
  if (target.suffix == Suffix::kExact && target.sm < 90) {
    Fail(Code::kInvalid, "'{}' does not exist: the suffix 'a' starts at sm_90a", text);
  }
  if (target.suffix == Suffix::kFamily && target.sm < 100) {
    Fail(Code::kInvalid, "'{}' does not exist: the suffix 'f' starts at sm_100f", text);
  }
  return target;
}

std::vector<Target> Target::ParseList(std::string_view text) {
  std::vector<Target> targets;
  for (const std::string_view piece : Split(text, ",; \t\r\n")) {
    const Target target = Parse(piece);
    if (std::count(targets.begin(), targets.end(), target) == 0) targets.push_back(target);
  }
  return targets;
}

std::string Target::Number() const {
  std::string number = std::to_string(sm);
  if (suffix != Suffix::kNone) number += suffix == Suffix::kExact ? 'a' : 'f';
  return number;
}

std::string Target::ToString() const {
  if (kind == Kind::kDevice) return Format("{}.{}", sm / 10, sm % 10);
  return (is_ptx() ? "compute_" : "sm_") + Number();
}

Fit RunsOn(const Target& image, uint32_t sm) {
  if (image.sm == sm) return Fit::kYes;
  if (image.sm == 101 && sm == 110) return Fit::kNotGuaranteed;  // One GPU under two names.
  if (image.sm > sm || image.suffix == Target::Suffix::kExact) return Fit::kNo;
  if (image.is_ptx() && image.suffix == Target::Suffix::kNone) return Fit::kYes;
  if (Family(image.sm) != Family(sm) || IsTegra(image.sm)) return Fit::kNo;
  return IsTegra(sm) ? Fit::kNotGuaranteed : Fit::kYes;
}

CudaVersion FirstToolkit(const Target& target) {
  CudaVersion first;
  for (const Debut& debut : kDebuts) {
    if (debut.sm == target.sm) first = debut.toolkit;
  }
  if (!first) return first;
  if (target.suffix == Target::Suffix::kExact) first = std::max(first, CudaVersion{12, 0});
  if (target.suffix == Target::Suffix::kFamily) first = std::max(first, CudaVersion{12, 9});
  return first;
}

CudaVersion LastToolkit(uint32_t sm) {
  if (sm < 30) return {8, 0};
  if (sm < 35) return {10, 2};
  if (sm < 50) return {11, 8};
  if (sm < 75 || sm == 101) return {12, 9};
  return {};
}

}  // namespace archd::impl
