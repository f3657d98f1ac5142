// What is stored of one compile.
#pragma once

#include "common/base/codec.h"

namespace archd::impl::launcher {

struct Messages {
  std::string out;
  std::string err;

  static auto Fields(auto& m) { return std::tie(m.out, m.err); }
};

struct Outputs {
  std::string file;
  Messages messages;    // Abstract (places.h).
  std::string notices;  // From nvcc itself; a link that follows repeats them.

  static auto Fields(auto& m) { return std::tie(m.file, m.messages, m.notices); }
};

struct StageResult {
  Digest key;
  Strings files;
  Messages messages;
  uint64_t millis = 0;

  static auto Fields(auto& m) { return std::tie(m.key, m.files, m.messages, m.millis); }
};

// A hit unpacks the outputs alone. The stages are compressed against them, so a cubin that the
// object holds takes no room twice.
struct Package {
  std::string_view outputs;
  std::string_view stages;
  uint64_t millis = 0;  // That the stages took, one after the other.
  std::string fingerprints;
  Strings pinned;
  Digest wrapped;  // What the host compiler's wrapper ran, if it is one.

  // `rest` has the members that are not compressed.
  static std::string Pack(const Outputs& outputs, std::vector<StageResult> stages, Package rest);
  // These throw kInvalid.
  Outputs UnpackOutputs() const;
  std::vector<StageResult> UnpackStages() const;

  static auto Fields(auto& m) {
    return std::tie(m.outputs, m.stages, m.millis, m.fingerprints, m.pinned, m.wrapped);
  }
};

}  // namespace archd::impl::launcher
