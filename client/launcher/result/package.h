// What is stored of one compile.
#pragma once

#include "common/base/codec.h"
#include "common/model/published.h"

namespace archd::impl::launcher {

struct Outputs {
  std::string file;
  Messages messages;    // Abstract (path_remapper.h).
  std::string notices;  // From nvcc itself; a link that follows repeats them.

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.file}, Field{2, m.messages}, Field{3, m.notices});
  }
};

struct Package {
  std::string_view outputs;  // Compressed.
  uint64_t millis = 0;       // That the stages took, one after the other.
  std::string fingerprints;
  Strings pinned;
  Digest wrapped;  // What the host compiler's wrapper ran, if it is one.

  // `rest` has the other members.
  static std::string Pack(const Outputs& outputs, Package rest);
  // Throws kInvalid.
  Outputs UnpackOutputs() const;

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.outputs}, Field{3, m.millis}, Field{4, m.fingerprints}, Field{5, m.pinned},
          Field{6, m.wrapped});
  }
};

}  // namespace archd::impl::launcher
