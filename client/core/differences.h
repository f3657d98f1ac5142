// Puts into words how two keys differ. `archctl explain` says all its reasons this way.
#pragma once

#include "common/base/digest.h"

namespace archd::impl {

// The value of a field that stands for content. Its tag then says of what.
std::string Fingerprint(const Digest& digest);

// "n.h changed", "-D N=1 is new", "target changed from sm_80 to sm_90". Empty if the two have the
// same fields, in any order.
Strings Differences(const std::vector<KeyField>& before, const std::vector<KeyField>& now);

// As many as a person would read, and the number of the others.
Strings FirstReasons(Strings reasons);

}  // namespace archd::impl
