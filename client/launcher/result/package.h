// What is stored of one compile.
#pragma once

#include "common/base/codec.h"

namespace archd::impl::launcher {

struct Messages {
  std::string out;
  std::string err;

  static void Fields(auto& m, auto visit) { visit(Field{1, m.out}, Field{2, m.err}); }
};

struct Outputs {
  std::string file;
  Messages messages;    // Abstract (path_remapper.h).
  std::string notices;  // From nvcc itself; a link that follows repeats them.

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.file}, Field{2, m.messages}, Field{3, m.notices});
  }
};

struct StageResult {
  Digest key;
  Strings files;
  Messages messages;
  uint64_t millis = 0;

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.key}, Field{2, m.files}, Field{3, m.messages}, Field{4, m.millis});
  }
};

struct StageList {
  std::vector<StageResult> stages;

  static void Fields(auto& m, auto visit) { visit(Field{1, m.stages}); }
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

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.outputs}, Field{2, m.stages}, Field{3, m.millis}, Field{4, m.fingerprints},
          Field{5, m.pinned}, Field{6, m.wrapped});
  }
};

}  // namespace archd::impl::launcher
