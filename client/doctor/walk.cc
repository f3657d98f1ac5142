#include "client/doctor/walk.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <memory>

#include "client/doctor/containers.h"
#include "common/base/process.h"

namespace archd::impl {
namespace {

void Release(std::string_view mapped) {
  const size_t offset = reinterpret_cast<uintptr_t>(mapped.data()) % getpagesize();
  madvise(const_cast<char*>(mapped.data() - offset), mapped.size(), MADV_DONTNEED);
}

// What ldconfig puts into the loader's cache.
const Strings& SystemFolders() {
  static const Strings folders = [] {
    Strings found;
    Strings files = {"/etc/ld.so.conf"};
    for (const std::string& name : ListFolder("/etc/ld.so.conf.d"))
      files.push_back("/etc/ld.so.conf.d/" + name);
    for (const std::string& file : files) {
      const std::string text = TryReadFile(file).value_or("");
      for (const std::string_view line : Split(text, "\n")) {
        if (line.starts_with('/')) found.emplace_back(Trim(line));
      }
    }
    Append(found, {"/lib64", "/usr/lib64", "/lib", "/usr/lib"});
    return found;
  }();
  return folders;
}

Strings Folders(std::string_view list, std::string_view origin) {
  Strings folders;
  for (const std::string_view folder : Split(list, ":")) {
    folders.push_back(ReplaceAll(ReplaceAll(folder, "${ORIGIN}", origin), "$ORIGIN", origin));
  }
  return folders;
}

}  // namespace

void Walker::Walk(const std::string& path) {
  resolved_.clear();  // Another program may find other libraries under the same names.
  const std::string on_path = path.contains('/') || !RealPath(path).empty() ? "" : FindOnPath(path);
  const std::string& found = on_path.empty() ? path : on_path;
  WalkPath({found, found, true});
}

void Walker::Guard(const std::string& name, const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    errors_.push_back(Format("{}: {}", name, error.what()));
  }
}

void Walker::WalkPath(const Place& place) {
  Guard(place.name, [&] {
    struct stat status{};
    const bool exists = stat(place.path.c_str(), &status) == 0;
    if (!exists && place.named) FailErrno(Code::kInvalid, "cannot read it");
    if (!exists || !seen_.emplace(status.st_dev, status.st_ino).second) return;
    if (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode)) {
      if (place.named) Fail(Code::kInvalid, "it is not a file or a folder");
      return;
    }
    const Fd file(open(place.path.c_str(), O_RDONLY | O_CLOEXEC));
    if (!file) FailErrno(Code::kInvalid, "cannot read it");
    if (S_ISREG(status.st_mode)) return WalkFile(place, file);
    for (const std::string& name : ListFolder(place.path)) {
      const std::string path = JoinPath(place.path, name);
      // A link to a folder could lead through the whole disk.
      if (lstat(path.c_str(), &status) == 0 && !(S_ISLNK(status.st_mode) && IsFolder(path)))
        WalkPath({path, path});
    }
  });
}

void Walker::WalkFile(const Place& place, const Fd& file) {
  const Mapping mapping = MapFile(file, "it");
  const std::string_view bytes = mapping.bytes;
  if (IsZip(bytes) && !place.path.empty() && (place.named || place.path.ends_with(".whl"))) {
    return ForEachZipMember(
        place.path, [](std::string_view head) { return MayHoldCode(head) || IsArchive(head); },
        [&](const std::string& member, const Fd& content) {
          const std::string name = JoinPath(place.name, member);
          Guard(name, [&] { WalkFile({name}, content); });
        });
  }
  if (!IsArchive(bytes)) return WalkBytes(place, place.name, bytes);
  for (const ArchiveMember& member : ReadArchive(bytes)) {
    const std::string name = Format("{}({})", place.name, member.name);
    if (member.bytes) {
      Guard(name, [&] { WalkBytes({name}, place.name, *member.bytes); });
      Release(*member.bytes);
    } else if (!place.path.empty()) {
      WalkPath(
          {name,
           member.name.starts_with('/') ? member.name : JoinPath(FolderOf(place.path), member.name),
           true});
    }
  }
}

void Walker::WalkBytes(const Place& place, const std::string& file, std::string_view bytes) {
  const std::optional<DeviceCode> code = ReadDeviceCode(bytes, Release);
  if (!code && place.named) {
    Fail(Code::kInvalid,
         "{}; doctor reads 64-bit Linux programs, libraries, objects and archives, fatbins, "
         "cubins, PTX, wheels and folders",
         bytes.empty()             ? "it is empty"
         : bytes.starts_with("#!") ? "it is a script, so name the program or library that it runs"
         : bytes.starts_with("MZ") ? "it is a Windows program"
                                   : "it is of another format");
  }
  if (!code) return;
  visit_(place.name, file, *code);
  Release(bytes);
  if (!place.path.empty()) FollowLibraries(place, *code);
}

// In the loader's order.
void Walker::FollowLibraries(const Place& place, const DeviceCode& code) {
  const std::string origin(FolderOf(RealPath(place.path)));
  const Strings own = Folders(code.search_path, origin);
  Strings inherited = code.search_path_inherited ? own : Strings();
  Append(inherited, place.inherited_path);
  const bool has_runpath = !own.empty() && !code.search_path_inherited;
  Strings folders = has_runpath ? Strings() : inherited;
  Append(folders, Folders(GetEnv("LD_LIBRARY_PATH"), origin));
  Append(folders, own);
  Append(folders, SystemFolders());
  Strings found;
  for (const std::string& library : code.libraries) {
    // The driver's own code is none of the program's business.
    if (library.starts_with("libcuda.so") || library.starts_with("libnvidia-") ||
        resolved_.contains(library))
      continue;
    const Strings places = library.contains('/') ? Strings{""} : folders;
    const auto folder = std::find_if(places.begin(), places.end(), [&](const std::string& other) {
      return FileStamp::Of(JoinPath(other, library)).has_value();
    });
    if (folder == places.end()) {
      missing_.insert(library);
    } else {
      missing_.erase(library);
      resolved_.insert(library);
      found.push_back(JoinPath(RealPath(*folder), library));
    }
  }
  for (const std::string& path : found) WalkPath({path, path, false, inherited});
}

}  // namespace archd::impl
