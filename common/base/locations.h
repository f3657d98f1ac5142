// Where archd's programs, sockets and data are on this host.
#pragma once

#include <string>
#include <vector>

namespace archd::impl {

std::string Version();
std::string HostName();

// The real path of this process's program.
std::string OwnProgram();
// The folder that holds bin/, lib/ and libexec/, found from the file that holds this code.
std::string InstallPrefix();

// The user's own folder under /tmp, for scratch data. Creates it.
std::string TemporaryFolder();
// The user's own folder for sockets, under XDG_RUNTIME_DIR if that is the user's. Creates it.
std::string RuntimeFolder();
// Under XDG_CACHE_HOME or ~/.cache; with neither, under TemporaryFolder().
std::string UserCacheFolder();

// What the names of this host's and version's sockets start with.
std::string SocketPrefix();

struct ToolkitFolder {
  std::string path;  // Absolute.
  const char* found_by;
};
// The toolkits that a daemon takes if this process starts it and names none.
std::vector<ToolkitFolder> DefaultToolkitFolders();
// A short name for those toolkits, and for where their links lead now.
std::string DefaultToolkitsId();

// The socket of the private daemon that has this process's default toolkits.
std::string DefaultToolkitsSocket();
// The socket of a daemon that the user gave toolkits or a TCP address. It serves all of the user's
// processes, whatever their environment.
std::string UserSocket();
// Where this process finds its private daemon: UserSocket if one listens there.
std::string PrivateSocket();

}  // namespace archd::impl
