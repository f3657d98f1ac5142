// Every key under which a result is kept. None holds an absolute path, a time or a driver version.
// With `trace`, a function also lists what it hashed.
#pragma once

#include "common/model/action.h"

namespace archd::impl {

Digest FileSetDigest(const FileSet& set, std::vector<KeyField>* trace = nullptr);

// What is compiled, whatever the target.
Digest SourceDigest(const Action& action, const Digest& file_set,
                    std::vector<KeyField>* trace = nullptr);

// For the local cache: what the client asked for.
Digest RequestKey(const Digest& source, const TargetSpec& spec,
                  std::vector<KeyField>* trace = nullptr);

// For the store: what the daemon made of it.
struct Variant {
  Target target;    // A cubin or PTX.
  Target frontend;  // The virtual architecture that the source is compiled as.
};
Digest VariantKey(std::string_view name_space, const Digest& source, const Variant& variant,
                  const Digest& toolkit);

}  // namespace archd::impl
