#include "common/base/locations.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <array>

#include "common/base/digest.h"
#include "common/base/process.h"

namespace archd::impl {
namespace {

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

std::string InstallPrefix() {
  const std::string file = RealPath(kOwnFile.empty() ? "/proc/self/exe" : kOwnFile);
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
  return Format("{}/{}-{}-", RuntimeFolder(), Digest::Of(HostName()).Short().substr(0, 6),
                Version());
}

std::string PrivateSocket() { return SocketPrefix() + "daemon.sock"; }

}  // namespace archd::impl
