// Decides which of a call's paths reach its output. Where it cannot tell, they do.
#pragma once

#include "client/launcher/result/manifest.h"
#include "client/launcher/result/preprocessed.h"

namespace archd::impl::launcher {

struct Evidence {
  const std::vector<Passage>& passages;  // Of all passes.
  Strings sources;                       // The paths of all files read.
  std::string_view output;
  Strings ptx;  // Or Tile IR: what the output may hold in compressed form.
  std::string module_id;
};

Manifest::PathDependencies FindPathDependencies(const NvccCall& call, const Evidence& evidence);

}  // namespace archd::impl::launcher
