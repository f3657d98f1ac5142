#include "server/toolkit/layout.h"

#include <sys/utsname.h>

#include "common/base/locations.h"
#include "common/base/process.h"
#include "server/toolkit/unwrap.h"

namespace archd::impl {
namespace {

std::string Machine() {
  utsname system{};
  uname(&system);
  return system.machine == std::string_view("aarch64") ? "sbsa" : system.machine;
}

// The folders called `kind` in a toolkit. CUDA 12's wheels have one for each component.
Strings FoldersOf(const std::string& root, std::string_view kind) {
  Strings folders;
  const std::string target = Format("targets/{}-linux", Machine());
  for (const std::string_view parent :
       std::initializer_list<std::string_view>{target, "", "cu13", "cuda_nvrtc", "cuda_runtime",
                                               "cuda_cccl", "cuda_nvcc", "nvjitlink", "nvfatbin"}) {
    std::string folder = JoinPath(JoinPath(root, parent), kind);
    // In a conda environment, the top-level folders hold every other package too.
    if (parent.empty() && kind == "include" && !folders.empty()) continue;
    if (parent == "cu13" && IsFolder(root + "/cuda_nvrtc")) continue;  // Another toolkit.
    if (IsFolder(folder)) folders.push_back(std::move(folder));
  }
  return folders;
}

Strings Folders(const Strings& roots, std::string_view kind) {
  Strings folders;
  for (const std::string& root : roots) Append(folders, FoldersOf(root, kind));
  return folders;
}

std::string FindFile(const Strings& folders, std::string_view prefix, bool exact) {
  for (const std::string& folder : folders) {
    if (exact && FileStamp::Of(JoinPath(folder, prefix))) return JoinPath(folder, prefix);
    for (const std::string& name : exact ? Strings() : ListFolder(folder)) {
      if (name.starts_with(prefix) && FileStamp::Of(JoinPath(folder, name)))
        return JoinPath(folder, name);
    }
  }
  return {};
}

// The options among `words` that name folders of headers.
Strings IncludeOptions(const Strings& words) {
  Strings options;
  for (size_t at = 0; at < words.size(); ++at) {
    const std::string word = ReplaceAll(words[at], "-isystem=", "-isystem");
    if (!word.starts_with("-I") && !word.starts_with("-isystem")) continue;
    options.push_back(word);
    if (IsOneOf(word, "-I -isystem") && ++at < words.size()) options.push_back(words[at]);
  }
  return options;
}

std::string AskHostCompiler(const ToolkitLayout& layout, const Strings& question) {
  Command command{{layout.host_compiler}, Strings{"PATH=/usr/bin:/bin", "LC_ALL=C"}};
  Append(*command.environment, layout.variables);
  for (const Strings& words : {layout.host_before, IncludeOptions(layout.nvcc_before), question,
                               IncludeOptions(layout.nvcc_after), layout.host_after})
    Append(command.arguments, words);
  return OutputOf(command);
}

void AddHostCompiler(const std::string& chosen, ToolkitFiles& files) {
  const std::string given = chosen.contains('/') ? AbsolutePath(chosen)
                            : chosen.empty()     ? FindOnPath("g++", "/usr/bin:/usr/local/bin")
                                                 : FindOnPath(chosen);
  if (!FileStamp::Of(given))
    Fail(Code::kUnsupported, "there is no {}", chosen.empty() ? "g++" : chosen);
  files.wrappers.push_back(given);
  const RealCompiler host = RealCompiler::OfHost(given);
  ToolkitLayout& layout = files.layout;
  layout.host_compiler = host.program;
  layout.host_before = host.options_before;
  layout.host_after = host.options_after;
  Append(layout.variables, host.variables);
  Append(files.wrappers, host.wrappers);
  files.binaries.emplace_back("host compiler", host.program);

  const std::string search =
      AskHostCompiler(layout, {"-E", "-x", "c++", "-v", "/dev/null", "-o", "/dev/null"});
  bool listing = false;
  for (const std::string_view line : Split(search, "\n")) {
    listing = line.starts_with("#include ") || (listing && line.starts_with(' '));
    if (listing && line.starts_with(' '))
      files.system_header_folders.push_back(NormalPath(Trim(line)));
  }
  const std::string real = RealPath(host.program);
  const std::string prefix(FolderOf(FolderOf(real)));
  Append(layout.program_folders, {real, prefix + "/lib", prefix + "/libexec"});
  for (const auto& [role, question] :
       {std::pair("host preprocessor", "-print-prog-name=cc1plus"),
        std::pair("host compiler's specs", "-print-file-name=specs")}) {
    const std::string path(Trim(AskHostCompiler(layout, {question})));
    if (!path.starts_with('/')) continue;
    files.binaries.emplace_back(role, path);
    layout.program_folders.push_back(path);
  }
}

// Takes the real nvcc in place of a script, and returns it.
RealCompiler UnwrapNvcc(const std::string& path, ToolkitFiles& files) {
  if (path.empty()) return {};
  try {
    RealCompiler nvcc = RealCompiler::OfNvcc(path);
    files.layout.nvcc_before = nvcc.options_before;
    files.layout.nvcc_after = nvcc.options_after;
    files.layout.variables = nvcc.variables;
    Append(files.wrappers, nvcc.wrappers);
    return nvcc;
  } catch (const Error& error) {
    files.wrappers.push_back(path);
    files.nvcc_problem = error.what();
    return {};
  }
}

}  // namespace

std::vector<ToolkitSource> DefaultToolkits() {
  std::vector<ToolkitSource> found;
  for (const ToolkitFolder& folder : DefaultToolkitFolders())
    found.push_back({folder.path, folder.found_by});
  return found;
}

ToolkitFiles FindToolkitFiles(const ToolkitSource& source) {
  std::string given = AbsolutePath(source.folder);
  if (IsFolder(given + "/nvidia")) given += "/nvidia";
  // Compiles use the real folder, so that repointing a link cannot mix two toolkits in one job.
  const std::string root = RealPath(given);
  if (root.empty()) Fail(Code::kUnsupported, "there is no folder {}", source.folder);
  ToolkitFiles files;
  ToolkitLayout& layout = files.layout;
  const auto add = [&](const char* role, const Strings& folders, std::string_view name) {
    std::string path = FindFile(folders, name, !name.ends_with(".so."));
    if (path.empty()) return path;
    files.binaries.emplace_back(role,
                                IsWithin(path, root) ? given + path.substr(root.size()) : path);
    layout.program_folders.push_back(path);  // It may be a link to somewhere else.
    return path;
  };
  // conda's nvcc works only from the top bin.
  Strings programs = Folders({root}, "bin");
  std::ranges::reverse(programs);
  const RealCompiler nvcc = UnwrapNvcc(FindFile(programs, "nvcc", true), files);
  // A script may lead to another folder, whose parts are then the ones that run.
  Strings roots = {root};
  if (!nvcc.program.empty()) {
    files.wrappers.push_back(nvcc.program);
    programs.insert(programs.begin(), RealPath(std::string(FolderOf(nvcc.program))));
    if (FolderOf(programs[0]) != root) roots.emplace(roots.begin(), FolderOf(programs[0]));
    layout.nvcc = add("nvcc", programs, NameOf(nvcc.program));
  }
  Strings libraries = Folders(roots, "lib");
  Append(libraries, Folders(roots, "lib64"));
  layout.nvrtc = add("NVRTC", libraries, "libnvrtc.so.");
  layout.nvrtc_builtins = add("NVRTC builtins", libraries, "libnvrtc-builtins.so.");
  layout.ptxas = add("ptxas", programs, "ptxas");
  layout.tileiras = add("tileiras", programs, "tileiras");
  if (!layout.tileiras.empty()) {
    Strings folders = libraries;
    Append(folders, Folders(roots, "nvvm/lib64"));
    add("libNVVM", folders, "libnvvm.so.");
  }
  layout.nvjitlink = add("nvJitLink", libraries, "libnvJitLink.so.");
  layout.device_runtime = add("device runtime", libraries, "libcudadevrt.a");
  layout.nvfatbin = add("nvFatbin", libraries, "libnvfatbin.so.");
  add("nvcc.profile", programs, "nvcc.profile");
  // Debian's packages have no folder nvvm.
  if (add("cicc", Folders(roots, "nvvm/bin"), "cicc").empty()) add("cicc", programs, "cicc");
  add("libdevice", Folders(roots, "nvvm/libdevice"), "libdevice.10.bc");
  if (layout.nvrtc_builtins.empty()) layout.nvrtc.clear();
  if (layout.nvrtc.empty() && layout.nvcc.empty()) {
    if (!files.nvcc_problem.empty()) Fail(Code::kUnsupported, "{}", files.nvcc_problem);
    Fail(Code::kUnsupported, "{} holds neither bin/nvcc nor NVRTC with its builtins",
         source.folder);
  }
  if (layout.nvfatbin.empty()) {
    layout.nvfatbin = InstallPrefix() + "/lib/archd/libnvfatbin.so";
    files.binaries.emplace_back("nvFatbin", layout.nvfatbin);
  }
  Append(layout.program_folders, programs);
  Append(layout.program_folders, libraries);
  Append(layout.program_folders, Folders(roots, "nvvm"));
  for (const std::string& folder : Folders({roots[0]}, "include")) {
    layout.include_folders.push_back(folder);
    if (IsFolder(folder + "/cccl")) layout.include_folders.push_back(folder + "/cccl");
  }
  try {
    if (!layout.nvcc.empty())
      AddHostCompiler(source.host_compiler.empty() ? nvcc.host_compiler : source.host_compiler,
                      files);
  } catch (const Error& error) {
    files.nvcc_problem = error.what();
  }
  for (const Strings* folders : {&layout.include_folders, &files.system_header_folders}) {
    for (const std::string& folder : *folders)
      Append(layout.header_folders, {folder, RealPath(folder)});
  }
  std::erase(layout.header_folders, "");
  return files;
}

}  // namespace archd::impl
