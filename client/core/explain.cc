#include "client/core/explain.h"

#include <set>

#include "client/core/differences.h"
#include "client/core/journal.h"
#include "client/core/local_cache.h"
#include "common/model/keys.h"
#include "common/model/options.h"

namespace archd::impl {
namespace {

// A request as it was at one time.
struct Moment {
  const JournalEntry* entry;
  const FileSet* files;  // Null for a call of the launcher.
  uint64_t time;
};

std::vector<Moment> Flatten(const std::vector<JournalPage>& pages) {
  std::vector<Moment> moments;
  for (const JournalPage& page : pages) {
    for (const JournalEntry& entry : page.entries) {
      moments.push_back(
          {&entry, entry.verdict.empty() ? &page.file_sets.at(entry.action.file_set) : nullptr,
           page.time});
    }
  }
  return moments;
}

// The latest of `moments` for this source: for the same target if there is one.
const Moment* Previous(std::span<const Moment> moments, const std::string& path,
                       const Target& target) {
  const Moment* other = nullptr;
  for (auto moment = moments.rbegin(); moment != moments.rend(); ++moment) {
    if (moment->files == nullptr || moment->entry->path != path) continue;
    if (moment->entry->action.spec.target == target) return &*moment;
    if (other == nullptr) other = &*moment;
  }
  return other;
}

// What decides the request's result. A toolkit is known only once the daemon has answered.
std::vector<KeyField> FieldsOf(const Moment& moment, bool with_toolkit, bool with_parts) {
  const JournalEntry& entry = *moment.entry;
  const auto& [target, driver, pin, needs, virtual_arch, reads_ptx_of] = entry.action.spec;
  std::vector<KeyField> fields = {{entry.path, Fingerprint(entry.action.main)},
                                  {"target", target.ToString()},
                                  {"compiler", CompilerName(entry.action.compiler)}};
  for (const std::string& option : entry.action.options)
    fields.push_back(
        {"option", ReplaceAll(ReplaceAll(option, kDefineOption, "-D"), kUndefineOption, "-U")});
  for (const std::string& name : entry.action.expressions) fields.push_back({"kernel name", name});
  for (const std::string& folder : entry.folders) fields.push_back({"folder", folder});
  for (const Target& need : needs) fields.push_back({"need", need.ToString()});
  if (!pin.empty()) fields.push_back({"toolkit pin", pin});
  if (virtual_arch) fields.push_back({"virtual architecture", virtual_arch.ToString()});
  if (with_toolkit) fields.push_back({"toolkit", "CUDA " + entry.toolkit.ToString()});
  for (const ToolkitPart& part : entry.toolkit_parts) {
    if (with_parts) fields.push_back({"the toolkit's " + part.role, Fingerprint(part.digest)});
  }
  for (const File& file : moment.files->files) {
    const auto [root, rest] = LogicalPath::Split(file.path);
    if (!file.is_folder())
      fields.push_back(
          {NormalPath(JoinPath(entry.folders.at(root), rest)), Fingerprint(file.digest)});
  }
  return fields;
}

Strings Compare(const Moment& before, const Moment& after) {
  const bool with_toolkit = static_cast<bool>(after.entry->toolkit);
  const bool with_parts = before.entry->toolkit == after.entry->toolkit;
  const std::vector<KeyField> then = FieldsOf(before, with_toolkit, with_parts);
  const std::vector<KeyField> now = FieldsOf(after, with_toolkit, with_parts);
  Strings reasons = Differences(then, now);
  if (reasons.empty() && then != now) reasons = {"the options or folders are in another order"};
  return FirstReasons(std::move(reasons));
}

std::string List(const Strings& reasons) { return "  - " + Join(reasons, "\n  - ") + "\n"; }

std::string ExplainMiss(const std::vector<Moment>& moments, const Moment& miss) {
  const JournalEntry& entry = *miss.entry;
  if (miss.files == nullptr) {
    return Format("archd-nvcc: {} {} at {}:\n{}", entry.path.empty() ? "a call" : entry.path,
                  entry.verdict, FormatTime(miss.time), List(entry.reasons));
  }
  const Target& target = entry.action.spec.target;
  const bool compiled = entry.origin == Origin::kCompiled;
  const Moment* before = Previous({moments.data(), &miss}, entry.path, target);
  Strings reasons =
      before != nullptr
          ? Compare(*before, miss)
          : Strings{"this is the first request for it that the local cache remembers"};
  if (reasons.empty()) {
    reasons.push_back(compiled ? "nothing differs: the variant had been evicted or purged"
                               : "nothing differs: the local entry had been evicted, or was "
                                 "checked again after a change on the daemon");
  }
  return Format("{} for {} was last {} at {}:\n{}", entry.path, target.ToString(),
                compiled ? "compiled" : "fetched from the daemon", FormatTime(miss.time),
                List(reasons));
}

void FillFromLastTime(const JournalEntry& last, Request& request) {
  if (!request.spec.target) request.spec = last.action.spec;
  if (!request.options.empty() || !request.expressions.empty() ||
      request.compiler != Compiler::kAuto)
    return;
  request.options = last.action.options;
  for (const std::string& folder : std::span(last.folders).subspan(1)) {
    if (!folder.empty()) request.options.push_back(IncludeOption(folder));
  }
  request.expressions = last.action.expressions;
  request.compiler = last.action.compiler;
}

std::string ListKey(const Input& input) {
  std::vector<KeyField> fields;
  RequestKey(SourceDigest(input.action(), FileSetDigest(input.headers()->set, &fields), &fields),
             input.action().spec, &fields);
  std::string text = "Its key:\n";
  for (const KeyField& field : fields) text += Format("  {} = {}\n", field.tag, field.value);
  return text;
}

}  // namespace

std::string ExplainRecent(const Config& config, size_t limit, const std::string& launched_file) {
  const std::vector<JournalPage> pages =
      ReadJournal(LocalCache(config, config.endpoints[0]).folder());
  const std::vector<Moment> moments = Flatten(pages);
  std::set<std::string> seen;
  std::string text;
  for (auto moment = moments.rbegin(); moment != moments.rend() && seen.size() < limit; ++moment) {
    const JournalEntry& entry = *moment->entry;
    if ((launched_file.empty() || (entry.path == launched_file && moment->files == nullptr)) &&
        seen.insert(entry.path.empty() ? Join(entry.reasons, "") : entry.path).second)
      text += ExplainMiss(moments, *moment);
  }
  return text;
}

std::string ExplainRequest(const Config& config, Request request, bool with_key) {
  const LocalCache cache(config, config.endpoints[0]);
  const std::vector<JournalPage> pages = ReadJournal(cache.folder());
  const std::vector<Moment> moments = Flatten(pages);
  const std::string path = FullPath(request.file);
  const Moment* last = Previous(moments, path, request.spec.target);
  if (last != nullptr) FillFromLastTime(*last->entry, request);
  if (!request.spec.target) {
    ReadSource(request.file);
    return {};
  }
  config.Pin(request.spec);

  Workspace workspace(cache.folder());
  Input input = std::move(Input::ForRequest(request, workspace)[0]);
  std::optional<LocalCache::Entry> cached;
  while ((cached = cache.Get(input.Key())) && input.Extend(cached->result.absent, workspace)) {
  }
  std::string text = Format("{} for {} ", path, request.spec.target.ToString());
  if (cached && !cached->result.image.empty()) {
    text += cached->outdated ? "is in the local cache, but will be checked again: the daemon's "
                               "toolkits changed, or it was purged.\n"
                             : "is in the local cache now.\n";
  } else {
    const JournalEntry now = JournalEntry::For(input);
    Strings reasons = last != nullptr ? Compare(*last, {&now, &input.headers()->set})
                                      : Strings{"it has not been requested before"};
    if (reasons.empty()) reasons.emplace_back("nothing differs: the entry was evicted");
    text += "would miss the local cache now:\n" + List(reasons);
  }
  if (last != nullptr) text += ExplainMiss(moments, *last);
  return with_key ? text + ListKey(input) : text;
}

}  // namespace archd::impl
