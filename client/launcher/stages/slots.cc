#include "client/launcher/stages/slots.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/base/locations.h"
#include "common/base/process.h"
#include "common/base/resources.h"

namespace archd::impl::launcher {
namespace {

constexpr uint64_t kStageBytes = 3ULL << 30;

bool SetLock(const Fd& file, unsigned core, int16_t type) {
  const struct flock lock{.l_type = type, .l_whence = SEEK_SET, .l_start = core, .l_len = 1};
  return fcntl(file.get(), F_OFD_SETLK, &lock) == 0;
}

// The launcher itself is among the running.
bool SystemHasIdleCore() {
  const std::string load = TryReadFile("/proc/loadavg").value_or("");
  const auto fields = Split(load, " /");
  return fields.size() < 4 || ParseNumber(fields[3]) <= sysconf(_SC_NPROCESSORS_ONLN);
}

// "fifo:PATH", or "R,W" for a pipe. make closes the pipe for a recipe that is not marked with +,
// and its numbers may then be another file's.
Fd OpenJobserver(std::string_view address) {
  std::string path;
  if (Consume(address, "fifo:")) {
    path = address;
  } else if (const auto ends = Split(address, ","); ends.size() == 2) {
    std::array<struct stat, 2> status{};
    for (const size_t end : {0, 1}) {
      const int number = static_cast<int>(ParseNumber(ends[end]).value_or(-1));
      if (fcntl(number, F_GETFD) != 0 || fstat(number, &status.at(end)) != 0) return {};
    }
    // Opened anew, it can be made non-blocking without harm to make.
    if (status[0].st_ino == status[1].st_ino) path = Format("/proc/self/fd/{}", ends[0]);
  }
  if (struct stat status{}; stat(path.c_str(), &status) != 0 || !S_ISFIFO(status.st_mode))
    return {};
  return Fd(open(path.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC));
}

}  // namespace

Slots::Slots(unsigned granted)
    : granted_(granted),
      cores_(AvailableCores()),
      locks_(open((SocketPrefix() + "cores").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600)) {
  const std::string flags = GetEnv("MAKEFLAGS");
  for (std::string_view flag : Split(flags, " ")) {
    if (Consume(flag, "--jobserver-auth=") || Consume(flag, "--jobserver-fds=")) {
      has_jobserver_ = true;
      tokens_ = OpenJobserver(flag);
    }
    has_jobserver_ |= flag == "-j1";
  }
}

std::optional<unsigned> Slots::LockCore() const {
  for (unsigned core = 0; core < cores_; ++core) {
    if (std::ranges::count(slots_, std::optional(core), &Slot::core) == 0 &&
        SetLock(locks_, core, F_WRLCK))
      return core;
  }
  return {};
}

bool Slots::GrowTo(size_t count) {
  if (count <= slots_.size()) return true;
  const bool granted = slots_.size() < granted_;
  Slot& slot = slots_.emplace_back(Slot{LockCore()});
  if (granted) return true;
  if (slot.core && SystemHasIdleCore() && AvailableMemory() > kStageBytes * count) {
    if (!has_jobserver_) return true;
    if (char token = 0; read(tokens_.get(), &token, 1) == 1) {
      slot.token = token;
      return true;
    }
  }
  ShrinkTo(slots_.size() - 1);
  return false;
}

void Slots::ShrinkTo(size_t count) {
  for (; slots_.size() > count; slots_.pop_back()) {
    const Slot& slot = slots_.back();
    if (slot.core) SetLock(locks_, *slot.core, F_UNLCK);
    if (slot.token) WriteAll(tokens_.get(), {&*slot.token, 1});
  }
}

}  // namespace archd::impl::launcher
