// The fortified declarations of these functions are inline, and could not be defined here.
#undef _FORTIFY_SOURCE
#include "server/worker/tracer.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

void Note(const char* path, char outcome) {
  static int trace = -1;
  const int number = errno;
  if (const char* file = getenv(archd::impl::kTraceVariable)) {
    if (trace < 0) trace = openat(AT_FDCWD, file, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    std::array<char, PATH_MAX + 32> entry;
    const int size = snprintf(entry.data(), entry.size(), "%d%c%.4095s", getpid(), outcome, path);
    // A result with a lookup missing could be served stale, so there must be no result.
    if (write(trace, entry.data(), size + 1) != size + 1) abort();
  }
  errno = number;
}

int Open(const char* path, int flags, va_list rest) {
  const bool creates = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  const int file = openat(AT_FDCWD, path, flags, creates ? va_arg(rest, mode_t) : 0);
  if ((flags & O_ACCMODE) == O_RDONLY) Note(path, file >= 0 ? '+' : '-');
  return file;
}

FILE* OpenStream(const char* path, const char* mode) {
  static auto* const next = reinterpret_cast<decltype(&fopen)>(dlsym(RTLD_NEXT, "fopen"));
  FILE* file = next(path, mode);
  if (mode[0] == 'r') Note(path, file != nullptr ? '+' : '-');
  return file;
}

// Only a failed look into the job's folder says something that no open will.
int Stat(const char* path, void* status) {
  const int result = fstatat(AT_FDCWD, path, static_cast<struct stat*>(status), 0);
  if (result != 0 && path[0] != '/') Note(path, '?');
  return result;
}

}  // namespace

// NOLINTBEGIN(readability-*, bugprone-reserved-identifier): these are libc's names.
#pragma GCC visibility push(default)
extern "C" {
int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const int file = Open(path, flags, rest);
  va_end(rest);
  return file;
}
int open64(const char* path, int flags, ...) __attribute__((alias("open")));
FILE* fopen(const char* path, const char* mode) { return OpenStream(path, mode); }
FILE* fopen64(const char* path, const char* mode) { return OpenStream(path, mode); }
int stat(const char* path, struct stat* status) noexcept { return Stat(path, status); }
int stat64(const char* path, struct stat64* status) noexcept { return Stat(path, status); }
char* getcwd(char* buffer, size_t size) noexcept {
  static auto* const next = reinterpret_cast<decltype(&getcwd)>(dlsym(RTLD_NEXT, "getcwd"));
  if (getenv(archd::impl::kTraceVariable) == nullptr) return next(buffer, size);
  if (buffer == nullptr) return strdup(archd::impl::kWorkingFolder);
  if (size > strlen(archd::impl::kWorkingFolder))
    return static_cast<char*>(
        memcpy(buffer, archd::impl::kWorkingFolder, strlen(archd::impl::kWorkingFolder) + 1));
  errno = ERANGE;
  return nullptr;
}
int __xstat(int, const char* path, void* status) { return Stat(path, status); }
int __xstat64(int, const char* path, void* status) { return Stat(path, status); }
}
#pragma GCC visibility pop
// NOLINTEND(readability-*, bugprone-reserved-identifier)
