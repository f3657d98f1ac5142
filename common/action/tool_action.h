// "Run this tool on these files": the unit of work that requests and nvcc calls are made of.
#pragma once

#include "common/model/published.h"

namespace archd::impl {

struct ToolAction {
  Digest tool;    // Of the program, from a DigestTable. Needed only for a key.
  Strings words;  // The first is the program's path.
  Strings environment;
  std::string folder;   // The working folder; empty for this process's.
  std::string scratch;  // Where the tool may make temporary files.
  // Files, as `words` spells them.
  Strings inputs;
  Strings outputs;
  Strings unused_outputs;
  bool names_folder = false;  // The outputs may hold the working folder's path.

  // Where this process finds one of those files.
  std::string PathOf(const std::string& file) const;

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.tool}, Field{2, m.words}, Field{3, m.environment}, Field{4, m.folder},
          Field{5, m.scratch}, Field{6, m.inputs}, Field{7, m.outputs}, Field{8, m.unused_outputs},
          Field{9, m.names_folder});
  }
};

// Raise this when an action would be keyed or run in another way.
inline constexpr uint64_t kActionRecipeVersion = 1;

// Covers the tool and the inputs by content, and no path of theirs, so it is the same on every
// host. Throws kInvalid if an input cannot be read.
Digest ActionKey(const ToolAction& action, std::vector<KeyField>* trace = nullptr);

// What happened when an action ran. Its outputs are files.
struct ToolRun {
  uint32_t status = 0;  // As from waitpid.
  Messages messages;
  std::string trace;  // For ReadTrace.
  uint64_t millis = 0;
  bool restored = false;  // From a cache, so there is no trace.

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.status}, Field{2, m.messages}, Field{3, m.trace}, Field{4, m.millis});
  }
};

}  // namespace archd::impl
