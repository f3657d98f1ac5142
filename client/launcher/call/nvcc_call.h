// One compile of one source, and its key.
#pragma once

#include "client/launcher/call/arguments.h"
#include "client/launcher/call/compilers.h"
#include "client/launcher/call/host_wrapper.h"
#include "client/launcher/call/path_remapper.h"
#include "common/model/digest_table.h"

namespace archd::impl::launcher {

// Raise this when the launcher would make another result of the same call.
inline constexpr uint64_t kRecipeVersion = 2;

// The key covers all that is known before any header is read. The rest is in a manifest.
struct NvccCall {
  // Throws Uncached.
  NvccCall(const std::string& nvcc, Strings words, Arguments arguments,
           const std::string& base_folder, DigestTable& digests);
  NvccCall(const NvccCall&) = delete;

  const std::string& source() const { return arguments.sources[0]; }
  // The source and the output, which tell this object from the others of a program.
  std::string Identity() const;
  // Manifests that list the same calls share one run. With `scratch` it is a new one, for a miss.
  WrapperRun& RunHostWrapper(const WrapperCalls& calls, const std::string& scratch = "") const;

  Strings words;
  Arguments arguments;
  Compilers compilers;
  BaseFolder base;
  PathRemapper remapper;
  // Where paths may reach the output unseen: the text that the key holds as it is.
  std::string literal_text;
  bool maps_part_of_a_root = false;
  // Of an object that is linked at once, what it stands for.
  std::string final_output;

  Digest key;
  std::vector<KeyField> fields;
  mutable std::map<std::string, std::unique_ptr<WrapperRun>> wrapper_runs;
};

}  // namespace archd::impl::launcher
