#include "server/toolkit/layout.h"

#include <sys/utsname.h>

#include "common/base/locations.h"
#include "common/base/process.h"

namespace archd::impl {
namespace {

std::string Machine() {
  utsname system{};
  uname(&system);
  return system.machine == std::string_view("aarch64") ? "sbsa" : system.machine;
}

// The folders called `kind` in a toolkit. CUDA 12's wheels have one for each component.
Strings Folders(const std::string& root, std::string_view kind) {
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

std::string Ask(const std::string& compiler, const Strings& arguments) {
  Command command{{compiler}, Strings{"PATH=/usr/bin:/bin", "LC_ALL=C"}};
  Append(command.arguments, arguments);
  return OutputOf(command);
}

void AddHostCompiler(const ToolkitSource& source, ToolkitFiles& files) {
  const std::string& chosen = source.host_compiler;
  const std::string compiler = Contains(chosen, "/") ? AbsolutePath(chosen)
                               : chosen.empty()      ? FindOnPath("g++", "/usr/bin:/usr/local/bin")
                                                     : FindOnPath(chosen);
  if (!FileStamp::Of(compiler))
    Fail(Code::kUnsupported, "there is no {}", chosen.empty() ? "g++" : chosen);
  const std::string search =
      Ask(compiler, {"-E", "-x", "c++", "-v", "/dev/null", "-o", "/dev/null"});
  bool listing = false;
  for (const std::string_view line : Split(search, "\n")) {
    listing = line.starts_with("#include <...>") || (listing && line.starts_with(' '));
    if (listing && line.starts_with(' '))
      files.system_header_folders.push_back(NormalPath(Trim(line)));
  }
  files.layout.host_compiler = compiler;
  files.binaries.emplace_back("host compiler", compiler);
  const std::string real = RealPath(compiler);
  const std::string prefix(FolderOf(FolderOf(real)));
  Append(files.layout.program_folders, {real, prefix + "/lib", prefix + "/libexec"});
  const std::string preprocessor(Trim(Ask(compiler, {"-print-prog-name=cc1plus"})));
  if (preprocessor.starts_with('/')) {
    files.binaries.emplace_back("host preprocessor", preprocessor);
    files.layout.program_folders.push_back(preprocessor);
  }
}

}  // namespace

std::vector<ToolkitSource> DefaultToolkits() {
  std::vector<ToolkitSource> found;
  const auto add = [&](const std::string& folder, const char* found_by) {
    if (IsFolder(folder)) found.push_back({folder, found_by});
  };
  add(GetEnv("CUDA_HOME"), "CUDA_HOME");
  if (found.empty()) add(GetEnv("CUDA_PATH"), "CUDA_PATH");
  if (found.empty()) add("/usr/local/cuda", "its usual place");
  const std::string data =
      GetEnv("XDG_DATA_HOME").empty() ? GetEnv("HOME") + "/.local/share" : GetEnv("XDG_DATA_HOME");
  for (const std::string& name : ListFolder(data + "/archd/toolkits")) {
    if (name[0] != '.') add(Format("{}/archd/toolkits/{}", data, name), "install-toolkit");
  }
  // Beside archd's own wheel. PyTorch brings NVRTC there too, but not the headers that sources
  // need.
  const std::string wheels = JoinPath(FolderOf(InstallPrefix()), "nvidia");
  if (IsFolder(wheels + "/cu13/include/cccl")) add(wheels + "/cu13", "pip");
  if (IsFolder(wheels + "/cuda_cccl") && IsFolder(wheels + "/cuda_nvrtc")) add(wheels, "pip");
  // A conda environment on PATH is often not the toolkit that its user has in mind.
  if (found.empty()) add(std::string(FolderOf(FolderOf(RealPath(FindOnPath("nvcc"))))), "PATH");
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
    files.binaries.emplace_back(role, given + path.substr(root.size()));
    layout.program_folders.push_back(path);  // It may be a link to somewhere else.
    return path;
  };
  Strings libraries = Folders(root, "lib");
  Append(libraries, Folders(root, "lib64"));
  Strings programs = Folders(root, "bin");
  std::reverse(programs.begin(), programs.end());  // conda's nvcc works only from the top bin.
  layout.nvrtc = add("NVRTC", libraries, "libnvrtc.so.");
  layout.nvrtc_builtins = add("NVRTC builtins", libraries, "libnvrtc-builtins.so.");
  layout.nvcc = add("nvcc", programs, "nvcc");
  layout.ptxas = add("ptxas", programs, "ptxas");
  layout.nvjitlink = add("nvJitLink", libraries, "libnvJitLink.so.");
  layout.device_runtime = add("device runtime", libraries, "libcudadevrt.a");
  layout.nvfatbin = add("nvFatbin", libraries, "libnvfatbin.so.");
  add("nvcc.profile", programs, "nvcc.profile");
  add("cicc", Folders(root, "nvvm/bin"), "cicc");
  add("libdevice", Folders(root, "nvvm/libdevice"), "libdevice.10.bc");
  if (layout.nvrtc_builtins.empty()) layout.nvrtc.clear();
  if (layout.nvrtc.empty() && layout.nvcc.empty()) {
    Fail(Code::kUnsupported, "{} holds neither bin/nvcc nor NVRTC with its builtins",
         source.folder);
  }
  if (layout.nvfatbin.empty()) {
    layout.nvfatbin = InstallPrefix() + "/lib/archd/libnvfatbin.so";
    files.binaries.emplace_back("nvFatbin", layout.nvfatbin);
  }
  Append(layout.program_folders, programs);
  Append(layout.program_folders, libraries);
  Append(layout.program_folders, Folders(root, "nvvm"));
  for (const std::string& folder : Folders(root, "include")) {
    layout.include_folders.push_back(folder);
    if (IsFolder(folder + "/cccl")) layout.include_folders.push_back(folder + "/cccl");
  }
  try {
    if (!layout.nvcc.empty()) AddHostCompiler(source, files);
  } catch (const Error& error) {
    files.host_compiler_problem = error.what();
  }
  for (const Strings* folders : {&layout.include_folders, &files.system_header_folders}) {
    for (const std::string& folder : *folders)
      Append(layout.header_folders, {folder, RealPath(folder)});
  }
  std::erase(layout.header_folders, "");
  return files;
}

}  // namespace archd::impl
