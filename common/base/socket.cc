#include "common/base/socket.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "common/base/buffer.h"

namespace archd::impl {
namespace {

constexpr uint32_t kMaxFrameBytes = 1U << 30;

sockaddr_un Address(const std::string& path) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  if (path.size() >= sizeof address.sun_path) {
    Fail(Code::kInvalid, "the socket path {} is longer than the system's limit of {} bytes", path,
         sizeof address.sun_path - 1);
  }
  path.copy(address.sun_path, path.size());
  return address;
}

// Calls `step`, a send or receive at an offset, until `size` bytes have passed.
bool Transfer(const Fd& socket, size_t size, int16_t event, Deadline deadline, const auto& step) {
  for (size_t done = 0; done < size;) {
    const ssize_t count = step(done);
    if (count > 0) {
      done += count;
    } else if (count == 0 || (errno != EAGAIN && errno != EINTR)) {
      return false;
    } else if (pollfd waiting{socket.get(), event, 0};
               poll(&waiting, 1, MillisUntil(deadline)) <= 0 && Clock::now() >= deadline) {
      Fail(Code::kDeadline, "no answer in time");
    }
  }
  return true;
}

bool Send(const Fd& socket, std::string_view bytes, Deadline deadline) {
  return Transfer(socket, bytes.size(), POLLOUT, deadline, [&](size_t at) {
    return send(socket.get(), bytes.data() + at, bytes.size() - at, MSG_DONTWAIT | MSG_NOSIGNAL);
  });
}

bool Receive(const Fd& socket, char* bytes, size_t size, Deadline deadline) {
  return Transfer(socket, size, POLLIN, deadline, [&](size_t at) {
    return recv(socket.get(), bytes + at, size - at, MSG_DONTWAIT);
  });
}

// One byte of data with room for one descriptor.
struct DescriptorMessage {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{nullptr, 0, &data, 1, control.data(), control.size(), 0};
};

}  // namespace

Fd ConnectSocket(const std::string& path) {
  const sockaddr_un address = Address(path);
  // Non-blocking, so that the full backlog of a stopped process is a failure and not a hang.
  Fd result(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (connect(result.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    return {};
  }
  return result;
}

Fd ListenSocket(const std::string& path) {
  const sockaddr_un address = Address(path);
  Fd result(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  unlink(path.c_str());
  if (bind(result.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      listen(result.get(), SOMAXCONN) != 0) {
    FailErrno(Code::kInternal, "cannot listen on {}", path);
  }
  return result;
}

std::pair<Fd, Fd> SocketPair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    FailErrno(Code::kInternal, "cannot make a socket pair");
  }
  return {Fd(ends[0]), Fd(ends[1])};
}

bool IsReadable(const Fd& descriptor, Deadline deadline) {
  pollfd waiting{descriptor.get(), POLLIN, 0};
  return poll(&waiting, 1, MillisUntil(deadline)) > 0;
}

pid_t PeerProcess(const Fd& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer.pid;
}

bool SendFrame(const Fd& socket, std::string_view bytes, Deadline deadline) {
  if (bytes.size() > kMaxFrameBytes) {
    Fail(Code::kLimit, "a message has {}; the limit is {}", FormatSize(bytes.size()),
         FormatSize(kMaxFrameBytes));
  }
  const auto size = static_cast<uint32_t>(bytes.size());
  std::string head(reinterpret_cast<const char*>(&size), sizeof size);
  const std::string_view first = bytes.substr(0, 16384);  // Small frames wake the peer once.
  return Send(socket, head.append(first), deadline) &&
         Send(socket, bytes.substr(first.size()), deadline);
}

std::optional<std::string> ReceiveFrame(const Fd& socket, Deadline deadline) {
  uint32_t size = 0;
  if (!Receive(socket, reinterpret_cast<char*>(&size), sizeof size, deadline) ||
      size > kMaxFrameBytes) {
    return std::nullopt;
  }
  std::string bytes = Zeros(size);
  if (!Receive(socket, bytes.data(), size, deadline)) return std::nullopt;
  return bytes;
}

bool SendDescriptor(const Fd& socket, const Fd& descriptor) {
  DescriptorMessage message;
  cmsghdr* control = CMSG_FIRSTHDR(&message.header);
  control->cmsg_len = CMSG_LEN(sizeof(int));
  control->cmsg_level = SOL_SOCKET;
  control->cmsg_type = SCM_RIGHTS;
  const int fd = descriptor.get();
  std::memcpy(CMSG_DATA(control), &fd, sizeof fd);
  return sendmsg(socket.get(), &message.header, MSG_NOSIGNAL) == 1;
}

Fd ReceiveDescriptor(const Fd& socket) {
  DescriptorMessage message;
  if (recvmsg(socket.get(), &message.header, MSG_CMSG_CLOEXEC) != 1) return {};
  int fd = -1;
  if (cmsghdr* control = CMSG_FIRSTHDR(&message.header)) {
    std::memcpy(&fd, CMSG_DATA(control), sizeof fd);
  }
  return Fd(fd);
}

Fd ReceiveLastDescriptor(const Fd& socket, Deadline deadline) {
  if (!IsReadable(socket, deadline)) shutdown(socket.get(), SHUT_RD);
  return ReceiveDescriptor(socket);
}

}  // namespace archd::impl
