// Holds compiles at their assembler, so that a test decides when they end.
#pragma once

#include "tests/support/fixture.h"

namespace archd::impl::test {

// It starts open, and opens when it is destroyed.
class Gate {
 public:
  explicit Gate(const World& world) : path_(world.Path("gate-is-closed")) {}
  Gate(const Gate&) = delete;
  ~Gate() { Open(); }

  // For ScriptedToolkit. The sandbox does not hide whether a path exists.
  std::string Script() const { return Format("while [ -e {} ]; do sleep 0.05; done", path_); }
  void Close() const { WriteFile(path_, ""); }
  void Open() const { RemoveTree(path_); }

 private:
  const std::string path_;
};

}  // namespace archd::impl::test
