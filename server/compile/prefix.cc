#include "server/compile/prefix.h"

#include <algorithm>
#include <utility>

#include "common/model/scan.h"

namespace archd::impl {
namespace {

constexpr size_t kMaxBytes = 1 << 20;
constexpr size_t kMaxShorterPrefixes = 24;
constexpr std::string_view kStop = "#pragma nv_hdrstop\n";
constexpr std::string_view kWriterName = "archd_prefix.cu";

}  // namespace

std::vector<Prefix> Prefix::AllOf(const Task& task, std::string_view text) {
  const Strings& options = task.action.options;
  const Recipe recipe = MakeRecipe(options, Compiler::kAuto);
  // Debug information would name the file that made the header. An audit can compare only PTX.
  if (!task.fast_paths[kPrecompiledHeaders] || !task.toolkit->HasPrecompiledHeaders() ||
      recipe.debug || recipe.whole || recipe.tile_code || recipe.lto)
    return {};
  Digest family = KeyBuilder("prefix")
                      .Add("namespace", task.name_space)
                      .Add("fork server", task.toolkit->workers().Generation())
                      .Add("target", task.variant.frontend.Number())
                      .AddEach("root", JobFolder::Roots(*task.files))
                      .AddEach("option", WithoutLateValues(options, LateMacros(task)))
                      .Finish();
  const std::vector<LeadingInclude> includes = LeadingIncludes(text.substr(0, kMaxBytes));
  // Even with no include, a header spares NVRTC its built-in declarations.
  if (includes.empty()) return {{Kind::kAllIncludes, family}};

  std::vector<Prefix> prefixes;
  for (const LeadingInclude& include : includes) {
    family = KeyBuilder("prefix").Add("before", family).Add("next", include.directives).Finish();
    if (prefixes.size() < kMaxShorterPrefixes || &include == &includes.back())
      prefixes.push_back({Kind::kSomeIncludes, family, include.end});
  }
  prefixes.back().kind = Kind::kAllIncludes;
  std::ranges::reverse(prefixes);
  return prefixes;
}

void Prefix::MakeWriter(WorkerJob& job, const MacroNames& late_bound) const {
  job.main = JoinPath(FolderOf(job.main), kWriterName);
  // With no comment in it, the header depends on nothing that its family does not cover.
  for (const LeadingInclude& include : LeadingIncludes(std::exchange(job.text, {}).substr(0, size)))
    job.text += include.directives;
  job.text.append(kStop).append(CheckLateMacros(late_bound));
  job.step = WorkerJob::Step::kPrecompile;
  job.expressions.clear();
  job.options = WithoutLateValues(job.options, late_bound);
}

void Prefix::MakeUser(WorkerJob& job, const MacroNames& late_bound) const {
  job.text.insert(size, Format("{}{}#line {}\n", kStop, DefineLateMacros(job.options, late_bound),
                               std::ranges::count(job.text.substr(0, size), '\n') + 1));
  job.options = WithoutLateValues(job.options, late_bound);
}

MacroNames LateMacros(const Task& task) {
  return task.fast_paths[kLateMacros] ? LateBindableMacros(task.action.options) : MacroNames();
}

bool ShowsPrefix(std::string_view log) {
  return log.contains(kWriterName) || log.contains("__archd_");
}

}  // namespace archd::impl
