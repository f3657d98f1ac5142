#include "server/toolkit/assembler.h"

#include "common/base/owned.h"
#include "common/model/limits.h"
#include "common/model/recipe.h"
#include "common/trace/tracer.h"

namespace archd::impl {

ToolAction PtxasAction(const std::string& ptxas, const Digest& digest, const WorkerJob& job) {
  const Recipe recipe = MakeRecipe(job.options, Compiler::kAuto);
  ToolAction action{.tool = digest,
                    .words = {ptxas, "-arch=" + job.target.ToString(), "-m64", recipe.spill_option},
                    .environment = ToolEnvironment(),
                    .folder = job.folder + "-ptxas",
                    .scratch = "tmp",
                    .inputs = {"tmp/code.ptx"},
                    .outputs = {"tmp/code.cubin"}};
  for (const Strings& words :
       {recipe.ptxas, recipe.ptxas_extra, {action.inputs[0], "-o", action.outputs[0]}})
    Append(action.words, words);
  action.environment.push_back(Format("{}=1", kHideFolderVariable));
  return action;
}

Assembly Assemble(const ToolAction& action, std::string_view ptx, Executor& executor,
                  ActionCache* cache, const std::stop_token& stop) {
  const Owned<const std::string> removal(&action.folder,
                                         [](const std::string* path) { RemoveTree(*path); });
  MakeFolders(action.PathOf(action.scratch));
  WriteFile(action.PathOf(action.inputs[0]), ptx);
  const Digest key = ActionKey(action);
  std::optional<ToolRun> run = cache != nullptr ? cache->Restore(key, action) : std::nullopt;
  if (!run) {
    run = executor.Run(action, stop);
    if (cache != nullptr) cache->Save(key, action, *run);
  }
  const std::string cubin = action.PathOf(action.outputs[0]);
  return {run->status, run->messages.out + run->messages.err,
          FileStamp::Of(cubin) ? ReadFile(cubin, limits::kImageBytes) : ""};
}

}  // namespace archd::impl
