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

bool MayRehearse(const Task& task, const Recipe& recipe, std::string_view text) {
  // Relocatable code keeps unused functions, and line information lists every file.
  return text.size() <= kMostBytes && !recipe.relocatable &&
         std::ranges::count(task.action.options, "--generate-line-info") == 0 &&
         task.action.name.find_first_of("\"\\") == std::string::npos &&
         task.files->Find(Format("0/{}", JobFolder::kOwnHeader)) == nullptr;
}

// A kernel that was written for it could change the meaning of the sources that use its rehearsal.
// So anyone but an admin shares one only with the same text, and may vary nothing but numbers.
Digest SharedWithRehearsal(const Task& task, std::string_view text, size_t preamble_size) {
  if (task.from_admin)
    return KeyBuilder("preamble").Add("text", text.substr(0, preamble_size)).Finish();
  KeyBuilder key("whole source");
  key.Add("text", text).AddEach("kernel name", task.action.expressions);
  for (const std::string_view option : task.action.options) {
    const size_t equals = option.rfind('=');
    const bool is_number = option.starts_with(kDefineOption) &&
                           equals == option.find('=', kDefineOption.size()) &&
                           ParseNumber(option.substr(equals + 1));
    key.Add("option", is_number ? option.substr(0, equals) : option);
  }
  return key.Finish();
}

// NVRTC precompiles only directives, so the preamble becomes a header. Returns its #include.
std::string IncludePreamble(Job& job, const JobFolder& folder, size_t size, std::string_view more) {
  job.inputs.push_back(folder.WriteOwnHeader(Format(
      "#line 1 \"{}\"\n{}\n{}", job.main, std::string_view(job.text).substr(0, size), more)));
  return Format("#include \"{}\"\n", JobFolder::kOwnHeader);
}

}  // namespace

std::vector<Prefix> Prefix::AllOf(const Task& task, std::string_view text) {
  const Strings& options = task.action.options;
  const Recipe recipe = MakeRecipe(options, Compiler::kAuto);
  // Debug information would name the file that made the header.
  if (!task.toolkit->HasPrecompiledHeaders() || recipe.debug || recipe.whole || recipe.tile_code)
    return {};
  Digest family = KeyBuilder("prefix")
                      .Add("namespace", task.space)
                      .Add("fork server", task.toolkit->workers().Generation())
                      .Add("target", task.variant.frontend.Number())
                      .AddEach("root", JobFolder::Roots(*task.files))
                      .AddEach("option", DeferredOptions(options, DeferrableMacros(options)))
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
  auto kernels = MayRehearse(task, recipe, text)
                     ? FindTrailingKernels(text, task.action.expressions)
                     : std::nullopt;
  if (kernels) {
    const size_t size = kernels->start;
    prefixes.push_back(
        {Kind::kRehearsal,
         KeyBuilder("rehearsal").Add("includes", family).Add("name", task.action.name).Finish(),
         size, SharedWithRehearsal(task, text, size), std::move(*kernels)});
  }
  std::ranges::reverse(prefixes);
  return prefixes;
}

void Prefix::MakeWriter(Job& job, const JobFolder& folder, const MacroNames& deferred) const {
  if (kind == Kind::kRehearsal) {
    job.text = IncludePreamble(
        job, folder, size,
        CheckDeferred(deferred) + DefineDeferred(job.options, deferred) + kernels.rehearsal);
    job.text.append(kStop).append(
        "#if __COUNTER__\n#error the rehearsal would count too\n#endif\n");
  } else {
    job.main = JoinPath(FolderOf(job.main), kWriterName);
    // With no comment in it, the header depends on nothing that its family does not cover.
    for (const LeadingInclude& include :
         LeadingIncludes(std::exchange(job.text, {}).substr(0, size)))
      job.text += include.directives;
    job.text.append(kStop).append(CheckDeferred(deferred));
  }
  job.step = Job::Step::kPrecompile;
  job.expressions.clear();
  job.options = DeferredOptions(job.options, deferred);
}

void Prefix::MakeUser(Job& job, const JobFolder& folder, const MacroNames& deferred) const {
  const std::string prefix = job.text.substr(0, size);
  const std::string start =
      kind == Kind::kRehearsal ? IncludePreamble(job, folder, size, "") : prefix;
  job.text.replace(0, size,
                   Format("{}{}{}#line {}\n", start, kStop, DefineDeferred(job.options, deferred),
                          std::ranges::count(prefix, '\n') + 1));
  job.options = DeferredOptions(job.options, deferred);
}

bool ShowsPrefix(std::string_view log) {
  return Contains(log, kWriterName) || Contains(log, JobFolder::kOwnHeader) ||
         Contains(log, "__archd_");
}

}  // namespace archd::impl
