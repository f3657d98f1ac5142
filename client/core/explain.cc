#include "client/core/explain.h"

#include <set>

#include "client/core/journal.h"
#include "client/core/local_cache.h"
#include "common/model/keys.h"
#include "common/model/options.h"

namespace archd::impl {
namespace {

// A request as it was at one time.
struct Moment {
  const JournalEntry* entry;
  const FileSet* files;
  uint64_t time;
};

std::vector<Moment> Flatten(const std::vector<JournalPage>& pages) {
  std::vector<Moment> moments;
  for (const JournalPage& page : pages) {
    for (const JournalEntry& entry : page.entries) {
      moments.push_back({&entry, &page.file_sets.at(entry.action.file_set), page.time});
    }
  }
  return moments;
}

// The latest of `moments` for this source: for the same target if there is one.
const Moment* Previous(std::span<const Moment> moments, const std::string& path,
                       const Target& target) {
  const Moment* other = nullptr;
  for (auto moment = moments.rbegin(); moment != moments.rend(); ++moment) {
    if (moment->entry->path != path) continue;
    if (moment->entry->action.spec.target == target) return &*moment;
    if (other == nullptr) other = &*moment;
  }
  return other;
}

std::string Spell(const std::string& option) {
  return ReplaceAll(ReplaceAll(option, kDefineOption, "-D"), kUndefineOption, "-U");
}

void CompareLists(std::string_view what, const Strings& before, const Strings& after,
                  Strings& reasons) {
  const size_t count = reasons.size();
  for (const auto& [list, other, verb] :
       {std::tuple(&before, &after, "removed"), std::tuple(&after, &before, "added")}) {
    for (const std::string& item : *list) {
      if (std::count(other->begin(), other->end(), item) == 0)
        reasons.push_back(Format("{} {}: {}", what, verb, Spell(item)));
    }
  }
  if (reasons.size() == count && before != after)
    reasons.push_back(Format("the order of the {}s changed", what));
}

void CompareFiles(const Moment& before, const Moment& after, Strings& reasons) {
  const auto by_path = [](const Moment& moment) {
    std::map<std::string, Digest> files;
    for (const File& file : moment.files->files) {
      const auto [root, rest] = LogicalPath::Split(file.path);
      if (!file.is_folder())
        files[NormalPath(JoinPath(moment.entry->folders.at(root), rest))] = file.digest;
    }
    return files;
  };
  const auto then = by_path(before);
  const auto now = by_path(after);
  for (const auto& [path, digest] : now) {
    const auto found = then.find(path);
    if (found == then.end()) {
      reasons.push_back("header now included: " + path);
    } else if (found->second != digest) {
      reasons.push_back("header changed: " + path);
    }
  }
  for (const auto& [path, digest] : then) {
    if (!now.contains(path)) reasons.push_back("header no longer included: " + path);
  }
}

void CompareToolkits(const JournalEntry& before, const JournalEntry& after, Strings& reasons) {
  if (!after.toolkit) return;
  if (before.toolkit != after.toolkit) {
    return reasons.push_back(Format("toolkit changed: CUDA {} to {}", before.toolkit.ToString(),
                                    after.toolkit.ToString()));
  }
  for (const ToolkitPart& part : after.toolkit_parts) {
    if (std::none_of(before.toolkit_parts.begin(), before.toolkit_parts.end(),
                     [&](const ToolkitPart& old) { return old.digest == part.digest; })) {
      reasons.push_back(Format("toolkit changed: its {}", part.role));
    }
  }
}

Strings Compare(const Moment& before, const Moment& after) {
  const Action& old = before.entry->action;
  const Action& action = after.entry->action;
  Strings reasons;
  const auto changed = [&](const char* what, const std::string& from, const std::string& to) {
    if (from != to)
      reasons.push_back(Format("{} changed: {} to {}", what, from.empty() ? "none" : from,
                               to.empty() ? "none" : to));
  };
  const auto needs = [](const TargetSpec& spec) {
    Strings names;
    for (const Target& need : spec.needs) names.push_back(need.ToString());
    return Join(names, ",");
  };
  const auto pinned = [](const TargetSpec& spec) {
    return spec.virtual_arch ? spec.virtual_arch.ToString() : "";
  };
  if (old.main != action.main) reasons.push_back("source changed: " + after.entry->path);
  CompareLists("option", old.options, action.options, reasons);
  CompareLists("kernel name", old.expressions, action.expressions, reasons);
  CompareLists("folder", before.entry->folders, after.entry->folders, reasons);
  changed("target", old.spec.target.ToString(), action.spec.target.ToString());
  changed("compiler", CompilerName(old.compiler), CompilerName(action.compiler));
  changed("toolkit pin", old.spec.toolkit, action.spec.toolkit);
  changed("needs", needs(old.spec), needs(action.spec));
  changed("virtual architecture", pinned(old.spec), pinned(action.spec));
  CompareToolkits(*before.entry, *after.entry, reasons);
  CompareFiles(before, after, reasons);
  return reasons;
}

std::string List(Strings reasons) {
  constexpr size_t kMaxReasons = 20;
  if (reasons.size() > kMaxReasons) {
    reasons[kMaxReasons] = Format("and {} more", reasons.size() - kMaxReasons);
    reasons.resize(kMaxReasons + 1);
  }
  return "  " + Join(reasons, "\n  ") + "\n";
}

std::string ExplainMiss(const std::vector<Moment>& moments, const Moment& miss) {
  const JournalEntry& entry = *miss.entry;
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

std::string ExplainRecent(const Config& config, size_t limit) {
  const std::vector<JournalPage> pages =
      ReadJournal(LocalCache(config, config.endpoints[0]).folder());
  const std::vector<Moment> moments = Flatten(pages);
  std::set<std::string> seen;
  std::string text;
  for (auto moment = moments.rbegin(); moment != moments.rend() && seen.size() < limit; ++moment) {
    if (seen.insert(moment->entry->path).second) text += ExplainMiss(moments, *moment);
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
