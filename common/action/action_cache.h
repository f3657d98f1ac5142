// The results of actions, by key. The launcher's and the daemon's differ only in where they look.
#pragma once

#include "common/action/tool_action.h"

namespace archd::impl {

class ActionCache {
 public:
  virtual ~ActionCache() = default;

  // On a hit, writes the action's outputs.
  std::optional<ToolRun> Restore(const Digest& key, const ToolAction& action);
  // Keeps a run that succeeded, if its trace shows that it used nothing but what the key covers.
  void Save(const Digest& key, const ToolAction& action, const ToolRun& run);

 private:
  // In both, each output has its record.
  virtual std::optional<ActionResult> Find(const Digest& key) = 0;
  virtual void Store(const Digest& key, ActionResult result) = 0;
};

}  // namespace archd::impl
