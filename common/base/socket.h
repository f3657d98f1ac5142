// Length-prefixed messages over Unix sockets, between archd's own processes on one host.
#pragma once

#include <sys/types.h>

#include "common/base/clock.h"
#include "common/base/files.h"

namespace archd::impl {

// Invalid if nobody listens. Throws kInvalid for a path too long for a socket.
Fd ConnectSocket(const std::string& path);
// Replaces whatever socket file is at `path`. Throws kInternal.
Fd ListenSocket(const std::string& path);
std::pair<Fd, Fd> SocketPair();
// Whether there is data, or the peer is gone. Waits for that until `deadline`, or a signal.
bool IsReadable(const Fd& descriptor, Deadline deadline = {});
// The process that listens at the other end.
pid_t PeerProcess(const Fd& socket);

// False if the peer is gone. Both throw kDeadline; neither raises SIGPIPE.
bool SendFrame(const Fd& socket, std::string_view bytes, Deadline deadline = kNever);
// Empty if the peer is gone.
std::optional<std::string> ReceiveFrame(const Fd& socket, Deadline deadline = kNever);

bool SendDescriptor(const Fd& socket, const Fd& descriptor);
// Invalid if the peer is gone.
Fd ReceiveDescriptor(const Fd& socket);
// Also invalid at `deadline`. The peer's sends fail from then on, so that none is lost.
Fd ReceiveLastDescriptor(const Fd& socket, Deadline deadline);

}  // namespace archd::impl
