#include "server/compile/prefix.h"

#include <algorithm>
#include <utility>

#include "common/model/scan.h"

namespace archd::impl {
namespace {

constexpr size_t kMostBytes = 1 << 20;
constexpr size_t kMostShorterPrefixes = 24;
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
                      .Add("namespace", task.space)
                      .Add("fork server", task.toolkit->workers().Generation())
                      .Add("target", task.variant.frontend.Number())
                      .AddEach("root", JobFolder::Roots(*task.files))
                      .AddEach("option", DeferredOptions(options, LateMacros(task)))
                      .Finish();
  const std::vector<LeadingInclude> includes = LeadingIncludes(text.substr(0, kMostBytes));
  // Even with no include, a header spares NVRTC its built-in declarations.
  if (includes.empty()) return {{Kind::kAllIncludes, family}};

  std::vector<Prefix> prefixes;
  for (const LeadingInclude& include : includes) {
    family = KeyBuilder("prefix").Add("before", family).Add("next", include.directives).Finish();
    if (prefixes.size() < kMostShorterPrefixes || &include == &includes.back())
      prefixes.push_back({Kind::kSomeIncludes, family, include.end});
  }
  prefixes.back().kind = Kind::kAllIncludes;
  std::ranges::reverse(prefixes);
  return prefixes;
}

void Prefix::MakeWriter(Job& job, const MacroNames& deferred) const {
  job.main = JoinPath(FolderOf(job.main), kWriterName);
  // With no comment in it, the header depends on nothing that its family does not cover.
  for (const LeadingInclude& include : LeadingIncludes(std::exchange(job.text, {}).substr(0, size)))
    job.text += include.directives;
  job.text.append(kStop).append(CheckDeferred(deferred));
  job.step = Job::Step::kPrecompile;
  job.expressions.clear();
  job.options = DeferredOptions(job.options, deferred);
}

void Prefix::MakeUser(Job& job, const MacroNames& deferred) const {
  job.text.insert(size, Format("{}{}#line {}\n", kStop, DefineDeferred(job.options, deferred),
                               std::ranges::count(job.text.substr(0, size), '\n') + 1));
  job.options = DeferredOptions(job.options, deferred);
}

MacroNames LateMacros(const Task& task) {
  return task.fast_paths[kLateMacros] ? DeferrableMacros(task.action.options) : MacroNames();
}

bool ShowsPrefix(std::string_view log) {
  return Contains(log, kWriterName) || Contains(log, "__archd_");
}

}  // namespace archd::impl
