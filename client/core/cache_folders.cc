#include "client/core/cache_folders.h"

#include <unistd.h>

#include "common/base/files.h"
#include "common/base/locations.h"

namespace archd::impl {
namespace {

constexpr std::string_view kPrefix = "archd2-";
// Its entries may come from recipes that gave wrong images, so they are never read.
constexpr std::string_view kFormerPrefix = "archd1-";

std::string FolderName(std::string_view address, std::string_view token) {
  // A token reads "archd.NAMESPACE.SECRET"; a new one for the same namespace keeps the cache.
  const Digest id = KeyBuilder("cache")
                        .Add("user", geteuid())
                        .Add("address", address)
                        .Add("namespace", token.substr(0, token.rfind('.')))
                        .Finish();
  return std::string(kPrefix) + id.Short();
}

void RemoveIfLink(const std::string& path) {
  if (struct stat status{}; lstat(path.c_str(), &status) == 0 && S_ISLNK(status.st_mode))
    unlink(path.c_str());
}

}  // namespace

std::string OpenCacheFolder(const std::string& cache_dir, const Endpoint& endpoint) {
  std::string folder;
  Strings missing;
  for (const std::string& address :
       endpoint.is_private() ? Strings{DefaultToolkitsId()} : endpoint.Addresses()) {
    std::string path = JoinPath(cache_dir, FolderName(address, endpoint.token));
    if (!IsFolder(path)) {
      RemoveIfLink(path);  // Its folder was deleted.
      missing.push_back(std::move(path));
    } else if (folder.empty()) {
      folder = std::move(path);
    }
  }
  if (folder.empty()) {
    RemoveFormerCacheFolders(cache_dir);
    folder = missing.front();
    missing.erase(missing.begin());
  }
  MakePrivateFolder(folder);
  for (const std::string& link : missing)
    std::ignore = symlink(std::string(NameOf(RealPath(folder))).c_str(), link.c_str());
  return folder;
}

Strings ListCacheFolders(const std::string& cache_dir) {
  Strings folders;
  for (const std::string& name : ListFolder(cache_dir)) {
    if (name.starts_with(kPrefix) || name.starts_with(kFormerPrefix))
      folders.push_back(JoinPath(cache_dir, name));
  }
  return folders;
}

void RemoveFormerCacheFolders(const std::string& cache_dir) {
  for (const std::string& folder : ListCacheFolders(cache_dir)) {
    if (struct stat status{}; NameOf(folder).starts_with(kFormerPrefix) &&
                              lstat(folder.c_str(), &status) == 0 && status.st_uid == geteuid())
      RemoveTree(folder);
  }
}

}  // namespace archd::impl
