#include "common/model/implicit_macros.h"

#include <algorithm>
#include <array>
#include <unordered_set>

#include "common/base/text.h"

namespace archd::impl {
namespace {

// Both are lists of beginnings, with a space between them.
struct Group {
  std::string_view options;
  std::string_view macros;
};
constexpr auto kGroups = std::to_array<Group>({
    {"", "__DATE__ __TIME__"},
    {"-O", "__OPTIMIZE __NO_INLINE__"},
    {"-Ofast -ffast-math -fno-math-errno",
     "__FAST_MATH__ __FINITE_MATH_ONLY__ __NO_MATH_ERRNO__ __NO_SIGNED_ZEROS__ "
     "__ASSOCIATIVE_MATH__ "
     "__NO_TRAPPING_MATH__ __RECIPROCAL_MATH__ __GCC_IEC_559"},
    {"-fopenmp -pthread", "_OPENMP _REENTRANT"},
    {"-march= -mtune= -mavx -msse -mfma -mf16c",
     "__AVX __SSE __SSSE3__ __FMA __FP_FAST_FMA __F16C__ __BMI __POPCNT__ __LZCNT__ __CRC32__ "
     "__AES__ "
     "__VAES__ __PCLMUL__ __SHA __ADX__ __MOVBE__ __XSAVE __AMX_ __GFNI__ __RDRND__ __tune_ "
     "__BIGGEST_ALIGNMENT__"},
    {"-fPI -fpi", "__PIC__ __pic__ __PIE__ __pie__"},
    {"-fsanitize -fstack- -fcf-protection", "__SANITIZE_ __SSP __CET__"},
});

MacroGroups Matching(std::string_view text, std::string_view Group::* list) {
  MacroGroups groups = 0;
  for (size_t number = 0; number < kGroups.size(); ++number) {
    for (std::string_view rest = kGroups[number].*list; !rest.empty();) {
      const std::string_view start = rest.substr(0, rest.find(' '));
      rest.remove_prefix(std::min(start.size() + 1, rest.size()));
      if (text.starts_with(start)) groups |= 1U << number;
    }
  }
  return groups;
}

}  // namespace

MacroGroups ImplicitMacrosIn(std::string_view text) {
  std::unordered_set<std::string_view> seen;  // A library uses each reserved name many times.
  MacroGroups groups = 0;
  for (size_t at = 0; (at = text.find('_', at)) != std::string_view::npos; ++at) {
    if (at != 0 && IsIdentifierChar(text[at - 1])) continue;
    std::string_view rest = text.substr(at);
    const std::string_view name = ConsumeWhile(rest, IsIdentifierChar);
    if (seen.insert(name).second) groups |= Matching(name, &Group::macros);
  }
  return groups;
}

MacroGroups ImplicitMacrosOf(std::string_view host_option) {
  return Matching(host_option, &Group::options);
}

}  // namespace archd::impl
