#include "common/action/tool_action.h"

#include "common/base/files.h"
#include "common/base/paths.h"
#include "common/wrapper/variables.h"

namespace archd::impl {

std::string ToolAction::PathOf(const std::string& file) const {
  return file.starts_with('/') ? file : JoinPath(folder, file);
}

Digest ActionKey(const ToolAction& action, std::vector<KeyField>* trace) {
  KeyBuilder key("action", trace);
  key.Add("recipe", kActionRecipeVersion)
      .Add("tool", action.tool)
      .AddEach("variable", StageVariables(action.environment));
  if (action.names_folder) key.Add("folder", RealPath(action.PathOf(".")));
  for (const std::string& word : std::span(action.words).subspan(1)) {
    if (std::ranges::contains(action.inputs, word)) {
      key.Add("input", Digest::Of(ReadFile(action.PathOf(word))));
    } else if (std::ranges::contains(action.outputs, word)) {
      key.Add("output", "kept");
    } else if (std::ranges::contains(action.unused_outputs, word)) {
      key.Add("output", "unused");
    } else {
      key.Add("word", word);
    }
  }
  return key.Finish();
}

}  // namespace archd::impl
