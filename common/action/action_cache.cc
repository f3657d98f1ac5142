#include "common/action/action_cache.h"

#include <sys/stat.h>

#include <set>

#include "common/base/paths.h"
#include "common/model/limits.h"
#include "common/model/record.h"
#include "common/trace/events.h"

namespace archd::impl {
namespace {

// cicc's stub names its own path in a line marker.
constexpr std::string_view kOwnPath = "\x01own path\x02";
bool IsStub(std::string_view file) { return file.ends_with(".stub.c"); }

// An output is named after its option, such as "-o".
std::string NameOfOutput(const ToolAction& action, const std::string& file) {
  const auto word = std::find(action.words.begin() + 1, action.words.end(), file);
  return word == action.words.end() ? std::string(NameOf(file)) : *std::prev(word);
}

bool IsSelfContained(const ToolAction& action, std::string_view trace) {
  std::set<std::string_view> own;
  for (const Strings* files : {&action.inputs, &action.outputs, &action.unused_outputs})
    own.insert(files->begin(), files->end());
  const std::vector<TraceEvent> events = ReadTrace(trace);
  return !events.empty() && std::ranges::all_of(events, [&](const TraceEvent& event) {
    if (event.what == Traced::kProgram) return &event == events.data();
    if (event.what == Traced::kLibrary) return !IsPartOfCompiler(event.path);
    if (event.what == Traced::kWritten && IsWithin(event.path, action.scratch))
      own.insert(event.path);
    const bool uses_file =
        event.what == Traced::kWritten || (event.what == Traced::kRead && S_ISREG(event.mode));
    return !uses_file || DescribesMachine(event.path) || own.contains(event.path);
  });
}

// Replayed, such a message would name a temporary file of another compile.
bool NamesItsFiles(const ToolAction& action, const Messages& messages) {
  const auto is_named = [&](const std::string& file) {
    return messages.out.contains(file) || messages.err.contains(file);
  };
  return std::ranges::any_of(action.inputs, is_named) ||
         std::ranges::any_of(action.outputs, is_named);
}

}  // namespace

std::optional<ToolRun> ActionCache::Restore(const Digest& key, const ToolAction& action) {
  std::optional<ActionResult> result = Find(key);
  if (!result) return {};
  Strings contents;
  for (const std::string& file : action.outputs) {
    const auto output =
        std::ranges::find(result->outputs, NameOfOutput(action, file), &ActionResult::Output::name);
    auto bytes =
        output == result->outputs.end() ? std::nullopt : Unseal(output->record, output->digest);
    if (!bytes) return {};
    contents.push_back(IsStub(file) ? ReplaceAll(*bytes, kOwnPath, file) : std::move(*bytes));
  }
  for (size_t at = 0; at < contents.size(); ++at)
    ReplaceFile(action.PathOf(action.outputs[at]), contents[at], Durability::kOutput);
  return ToolRun{
      .messages = std::move(result->messages), .millis = result->millis, .restored = true};
}

void ActionCache::Save(const Digest& key, const ToolAction& action, const ToolRun& run) {
  if (run.status != 0 || NamesItsFiles(action, run.messages) || !IsSelfContained(action, run.trace))
    return;
  ActionResult result{.messages = run.messages, .millis = run.millis};
  for (const std::string& file : action.outputs) {
    std::string name = NameOfOutput(action, file);
    auto bytes = TryReadFile(action.PathOf(file));
    if (!bytes || bytes->size() > limits::kFileBytes ||
        std::ranges::contains(result.outputs, name, &ActionResult::Output::name))
      return;
    if (IsStub(file)) bytes = ReplaceAll(*bytes, file, kOwnPath);
    const Digest digest = Digest::Of(*bytes);
    result.outputs.push_back(
        {std::move(name), digest, SealRecord(digest, 0, *bytes, Packing::kZstd)});
  }
  Store(key, std::move(result));
}

}  // namespace archd::impl
