#include "client/launcher/call/nvcc_call.h"

#include <fcntl.h>
#include <unistd.h>

#include "client/launcher/call/uncached.h"
#include "common/base/process.h"
#include "common/wrapper/variables.h"

namespace archd::impl::launcher {
namespace {

using enum Setting::Kind;
using enum DigestTable::Kind;

// Without those that count through what they mean.
Strings KeyedVariables() {
  Strings variables = CompilerVariables(CurrentEnvironment());
  for (const char* name : {"NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN"})
    UnsetVariable(variables, name);
  for (const char* name : kIncludePathVariables) UnsetVariable(variables, name);
  return variables;
}

// The path in -DNAME="/path", or nothing.
std::string_view QuotedPath(std::string_view macro) {
  std::string_view value = macro.substr(macro.find('=') + 1);
  for (const std::string_view quote : {"\"", "\\\""}) {
    if (value.size() > 2 * quote.size() && value.ends_with(quote) && Consume(value, quote)) {
      value.remove_suffix(quote.size());
      if (value[0] == '/' && value.find_first_of("\"\\,") == std::string_view::npos) return value;
      break;
    }
  }
  return {};
}

// With the paths as the compilers will get them.
std::vector<Setting> EffectiveSettings(const NvccCall& call) {
  std::vector<Setting> settings = call.arguments.settings;
  settings.push_back({"source", call.source(), kFile});
  for (Setting& setting : settings) {
    if (setting.kind == kFile || setting.kind == kFolder || setting.kind == kSystemFolder)
      setting.value = call.base.Rebase(setting.value);
  }
  for (const char* name : kIncludePathVariables) {
    const std::string list = GetEnv(name);
    for (size_t at = 0; !list.empty() && at <= list.size();) {  // An empty entry counts too.
      const size_t end = std::min(list.find(':', at), list.size());
      settings.push_back(
          {name, list.substr(at, end - at), name[2] == 'A' ? kFolder : kSystemFolder});
      at = end + 1;
    }
  }
  return settings;
}

PathRemapper MakeRemapper(const std::vector<Setting>& settings, const Compilers& compilers) {
  Strings folders = {compilers.toolkit, compilers.host_prefix};
  for (const auto& [name, value, kind] : settings) {
    if (kind != kText)
      folders.emplace_back(kind == kFile    ? FolderOf(value)
                           : kind == kMacro ? QuotedPath(value)
                                            : value);
  }
  return PathRemapper(folders);
}

// The preprocessor drops a folder that it has already, under whatever name.
std::string SameFolders(const std::vector<Setting>& settings, const std::string& toolkit) {
  Strings folders = {"/usr/include", "/usr/local/include", toolkit + "/include"};
  const size_t fixed = folders.size();
  for (const auto& [name, value, kind] : settings) {
    if (kind == kFolder || kind == kSystemFolder) folders.push_back(value);
  }
  std::string pairs;
  std::map<std::pair<dev_t, ino_t>, size_t> seen;
  for (size_t number = 0; folders.size() > fixed && number < folders.size(); ++number) {
    if (struct stat status{}; stat(folders[number].c_str(), &status) == 0) {
      const auto [first, is_new] = seen.try_emplace({status.st_dev, status.st_ino}, number);
      if (!is_new) pairs += Format("{}={} ", number, first->second);
    }
  }
  return pairs;
}

}  // namespace

NvccCall::NvccCall(const std::string& nvcc, Strings call_words, Arguments parsed,
                   const std::string& base_folder, DigestTable& digests)
    : words(std::move(call_words)),
      arguments(std::move(parsed)),
      compilers(nvcc, arguments.host_compiler),
      base(base_folder, compilers.toolkit) {
  const std::vector<Setting> settings = EffectiveSettings(*this);
  remapper = MakeRemapper(settings, compilers);

  const Strings variables = KeyedVariables();
  literal_text = Join(variables, "\n");
  const std::string profile = JoinPath(FolderOf(nvcc), "nvcc.profile");
  const Digest toolkit_key = KeyBuilder("toolkit", &fields)
                                 .Add("archd's recipe", kRecipeVersion)
                                 .Add("nvcc", RequireDigest(digests, nvcc, kProgram))
                                 .Add("nvcc.profile", RequireDigest(digests, profile, kSource))
                                 .AddEach("variable", variables)
                                 .Finish();

  KeyBuilder builder("nvcc call", &fields);
  builder
      .Add("host compiler",
           compilers.host_is_wrapper ? Digest() : RequireDigest(digests, compilers.host, kProgram))
      .Add("assembler",
           digests.Of(AT_FDCWD, compilers.assembler.c_str(), kProgram).value_or(Digest()))
      .Add("source text", RequireDigest(digests, source(), kSource))
      .Add("toolkit folder", remapper.AbstractPath(compilers.toolkit))
      .Add("host compiler folder", remapper.AbstractPath(compilers.host_prefix))
      .Add("include folders that are one", SameFolders(settings, compilers.toolkit));
  if (base.holds_working_folder()) builder.Add("ARCHD_BASE_DIR", "set");
  if (arguments.native_gpu) builder.Add("native GPUs", compilers.NativeGpus());
  if (!arguments.native_cpu.empty() && !compilers.host_is_wrapper) {
    builder.Add("native CPU",
                Digest::Of(remapper.AbstractText(NativeCpu(compilers.host, arguments.native_cpu))));
  }
  for (const std::string& path : arguments.control_files)
    builder.Add(path, RequireDigest(digests, path, kSource));

  Strings system_folders = {compilers.toolkit};
  for (const auto& [name, value, kind] : settings) {
    const std::string_view quoted = kind == kMacro ? QuotedPath(value) : "";
    if (!quoted.empty()) {
      builder.Add(name, ReplaceAll(value, quoted, remapper.AbstractPath(quoted)));
    } else if (kind == kText || kind == kMacro) {
      builder.Add(name, value);
      literal_text.append("\n").append(value);
    } else {
      builder.Add(name, remapper.AbstractPath(value));
    }
    if (kind == kSystemFolder) system_folders.push_back(value);
    for (const std::string& folder : remapper.folders())
      maps_part_of_a_root |= kind == kMappedPrefix && folder != value && folder.starts_with(value);
  }

  // gcc names a system header by its real path.
  Strings real_forms;
  for (const std::string& folder : system_folders) {
    std::string real = RealPath(folder);
    const std::string abstract = remapper.AbstractPath(real);
    // One within a root, or the system's own, needs no number: it is the same for every hit.
    const bool fixed = abstract != real || PathRemapper({real}).folders().empty();
    builder.Add("real folder", fixed && !real.empty() ? abstract : "");
    real_forms.push_back(fixed ? "" : std::move(real));
  }
  for (std::string& real : real_forms) remapper.AddRealForm(std::move(real));
  key = builder.Add("toolkit", toolkit_key).Finish();
  fields.pop_back();
}

WrapperRun& NvccCall::RunHostWrapper(const WrapperCalls& calls, const std::string& scratch) const {
  std::unique_ptr<WrapperRun>& run = wrapper_runs[Encode(calls)];
  if (!run || !scratch.empty()) run = std::make_unique<WrapperRun>(*this, calls, scratch);
  return *run;
}

std::string NvccCall::Identity() const {
  return Format("{} to {}", base.Identify(source()),
                base.Identify(final_output.empty() ? arguments.OutputPath() : final_output));
}

}  // namespace archd::impl::launcher
