#include "common/base/locations.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <array>
#include <filesystem>

#include "common/base/digest.h"
#include "common/base/process.h"
#include "common/base/socket.h"

namespace archd::impl {
namespace {

// Raise this when a running agent or private daemon of the same version must not be used.
constexpr int kSocketRevision = 2;

// Resolved at load time: the loader may know the library by a relative path, and the program may
// change its folder later.
const std::string kOwnFile = []() noexcept {
  Dl_info info{};
  link_map* object = nullptr;
  dladdr1(reinterpret_cast<void*>(&Version), &info, reinterpret_cast<void**>(&object),
          RTLD_DL_LINKMAP);
  const std::string name = object->l_name;
  return name.empty() || name[0] == '/' ? name : RealPath(name);
}();

}  // namespace

std::string Version() { return ARCHD_VERSION; }

std::string HostName() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string OwnProgram() {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored).string();
}

std::string InstallPrefix() {
  const std::string file = kOwnFile.empty() ? OwnProgram() : RealPath(kOwnFile);
  return std::string(FolderOf(FolderOf(file)));
}

std::string TemporaryFolder() {
  // Not TMPDIR: build tools give each job its own, and remove it under a running daemon.
  std::string folder = Format("/tmp/archd-{}", geteuid());
  MakePrivateFolder(folder);
  return folder;
}

std::string RuntimeFolder() {
  const std::string runtime = GetEnv("XDG_RUNTIME_DIR");
  struct stat status{};
  // su and batch schedulers pass on a value that is another user's or does not exist.
  if (stat(runtime.c_str(), &status) != 0 || status.st_uid != geteuid()) return TemporaryFolder();
  std::string folder = JoinPath(AbsolutePath(runtime), "archd");
  MakePrivateFolder(folder);
  return folder;
}

std::string UserCacheFolder() {
  if (const std::string cache = GetEnv("XDG_CACHE_HOME"); cache.starts_with('/')) {
    return JoinPath(cache, "archd");
  }
  if (const std::string home = GetEnv("HOME"); home.starts_with('/')) {
    return JoinPath(home, ".cache/archd");
  }
  return JoinPath(TemporaryFolder(), "cache");
}

std::string SocketPrefix() {
  return Format("{}/{}-{}-{}-", RuntimeFolder(), Digest::Of(HostName()).Short().substr(0, 6),
                Version(), kSocketRevision);
}

std::vector<ToolkitFolder> DefaultToolkitFolders() {
  std::vector<ToolkitFolder> found;
  const auto add = [&](const std::string& folder, const char* found_by) {
    if (IsFolder(folder)) found.push_back({AbsolutePath(folder), found_by});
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

std::string DefaultToolkitsId() {
  // The path as given counts too, since a daemon follows a link that is pointed elsewhere.
  KeyBuilder id("toolkits");
  for (const ToolkitFolder& folder : DefaultToolkitFolders())
    id.Add("given", NormalPath(folder.path)).Add("real", RealPath(folder.path));
  return id.Finish().Short().substr(0, 10);  // A socket's path has at most 107 bytes.
}

std::string DefaultToolkitsSocket() {
  return Format("{}daemon-{}.sock", SocketPrefix(), DefaultToolkitsId());
}

std::string UserSocket() { return SocketPrefix() + "daemon.sock"; }

std::string PrivateSocket() {
  return ConnectSocket(UserSocket()) ? UserSocket() : DefaultToolkitsSocket();
}

}  // namespace archd::impl
