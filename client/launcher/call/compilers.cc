#include "client/launcher/call/compilers.h"

#include <fcntl.h>
#include <unistd.h>

#include "client/launcher/call/uncached.h"
#include "common/base/process.h"
#include "common/wrapper/recognize.h"

namespace archd::impl::launcher {
namespace {

bool IsCompilerCache(std::string_view real_path) {
  const std::string_view name = NameOf(real_path);
  return name.ends_with("cache") || name == "distcc" || name == "icecc";
}

std::string Ask(const Command& command) {
  try {
    return OutputOf(command);
  } catch (const Error& error) {
    throw Uncached(Reason::kNativeUnknown, error.what());
  }
}

}  // namespace

std::string FindNvcc(const std::string& name) {
  const auto self = FileStamp::Of("/proc/self/exe");
  const auto is_other = [&](const std::string& path) {
    return FileStamp::Of(path) != self && NameOf(RealPath(path)) != "archd-nvcc";
  };
  if (name.contains('/') && is_other(name)) return AbsolutePath(name);
  Strings folders;
  const std::string path = GetEnv("PATH");
  for (const std::string_view folder : Split(path, ":")) folders.emplace_back(folder);
  for (const std::string& home : {GetEnv("CUDA_HOME"), GetEnv("CUDA_PATH")}) {
    if (!home.empty()) folders.push_back(home + "/bin");
  }
  folders.emplace_back("/usr/local/cuda/bin");
  for (const std::string& folder : folders) {
    const std::string found = FindOnPath(NameOf(name), folder);
    // ccache would look for the next nvcc, and find the launcher again.
    if (!found.empty() && is_other(found) && !IsCompilerCache(RealPath(found)))
      return AbsolutePath(found);
  }
  return {};
}

std::string FindTool(const std::string& name, std::string_view path) {
  if (name.contains('/') && !IsCompilerCache(RealPath(name))) return name;
  for (const std::string_view folder : Split(path, ":")) {
    std::string found = FindOnPath(NameOf(name), folder);
    if (!found.empty() && !IsCompilerCache(RealPath(found))) return found;
  }
  throw Uncached(Reason::kCompilerNotFound, name);
}

Digest RequireDigest(DigestTable& digests, const std::string& path, DigestTable::Kind kind) {
  const auto digest = digests.Of(AT_FDCWD, path.c_str(), kind);
  if (!digest) throw Uncached(Reason::kUnreadableInput, path);
  return *digest;
}

Compilers::Compilers(std::string nvcc_path, std::string chosen_host) : nvcc(std::move(nvcc_path)) {
  toolkit = FolderOf(FolderOf(nvcc));
  const std::string path = Format("{}:{}", FolderOf(nvcc), GetEnv("PATH"));
  if (chosen_host.empty()) chosen_host = GetEnv("NVCC_CCBIN");
  if (chosen_host.empty()) chosen_host = "gcc";
  host = FindTool(IsFolder(chosen_host) ? chosen_host + "/gcc" : chosen_host, path);
  host_is_wrapper = !IsRealHostCompiler(host.c_str());
  if (host_is_wrapper) return;
  host_prefix = FolderOf(FolderOf(RealPath(host)));
  assembler = FindOnPath("as", path);
}

std::string Compilers::NativeGpus() const {
  const Fd silence(open("/dev/null", O_WRONLY | O_CLOEXEC));
  std::string gpus = Ask({.arguments = {JoinPath(FolderOf(nvcc), "__nvcc_device_query")},
                          .descriptors = {{STDERR_FILENO, silence.get()}}});
  if (gpus.empty() || !IsDigit(gpus[0])) throw Uncached(Reason::kNativeUnknown, gpus);
  return gpus;
}

std::string NativeCpu(const std::string& host, const Strings& options) {
  Command command{.arguments = {AbsolutePath(host), "-###", "-E", "-xc++", "/dev/null"},
                  .folder = "/"};
  Append(command.arguments, options);
  const std::string answer = Ask(command);
  std::string commands;
  for (const std::string_view line : Split(answer, "\n")) {
    if (line.starts_with(' ')) commands += line;
  }
  if (commands.empty()) throw Uncached(Reason::kNativeUnknown, host);
  return commands;
}

}  // namespace archd::impl::launcher
