// Where archd's programs, sockets and data are on this host.
#pragma once

#include <string>

namespace archd::impl {

std::string Version();
std::string HostName();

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
// Where `archd` listens by default, and clients look for their private daemon.
std::string PrivateSocket();

}  // namespace archd::impl
