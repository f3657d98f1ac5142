// Chooses the toolkit and the variant for what a client wants.
#pragma once

#include "common/model/recipe.h"
#include "server/toolkit/toolkits.h"

namespace archd::impl {

struct Plan {
  std::shared_ptr<const Toolkit> toolkit;
  Variant variant;
};

// Takes the newest toolkit whose code the device and the driver can load. Throws kUnsupported with
// the reason and the remedy.
Plan MakePlan(const ToolkitSet& set, const TargetSpec& spec, const Recipe& recipe);

}  // namespace archd::impl
