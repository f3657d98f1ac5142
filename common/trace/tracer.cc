// The fortified declarations of these functions are inline, and could not be defined here.
#undef _FORTIFY_SOURCE
#include "common/trace/tracer.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>

#include "common/base/clock.h"

#define ARCHD_NEXT(name) reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name))

namespace {

using archd::impl::Nanoseconds;
using archd::impl::Traced;

// Must not allocate: cicc's allocator opens files while it starts.
void Note(Traced what, const char* path, int opened = -1, const char* answer = nullptr) {
  static int trace = -1;
  const char* file = getenv(archd::impl::kTraceVariable);
  if (file == nullptr) return;
  const int number = errno;
  if (trace < 0) trace = openat(AT_FDCWD, file, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  struct stat status{};
  if (opened >= 0) fstat(opened, &status);
  const size_t first = strlen(path) + (answer != nullptr ? 1 : 0);
  const size_t second = answer != nullptr ? strlen(answer) : 0;
  archd::impl::TraceHeader header{what,
                                  getpid(),
                                  first + second,
                                  status.st_mode,
                                  status.st_dev,
                                  status.st_ino,
                                  static_cast<uint64_t>(status.st_size),
                                  Nanoseconds(status.st_mtim),
                                  Nanoseconds(status.st_ctim)};
  const std::array<iovec, 3> parts = {{{&header, sizeof header},
                                       {const_cast<char*>(path), first},
                                       {const_cast<char*>(answer), second}}};
  // A result with a lookup missing could be served stale, so there must be no result.
  if (writev(trace, parts.data(), 3) != static_cast<ssize_t>(sizeof header + first + second))
    abort();
  errno = number;
}

void NoteOpen(const char* path, bool reading, int file) {
  if (reading) {
    Note(file >= 0 ? Traced::kRead : Traced::kNotOpened, path, file);
  } else if (file >= 0) {
    Note(Traced::kWritten, path);
  }
}

int Stat(const char* path, void* status) {
  const int result = fstatat(AT_FDCWD, path, static_cast<struct stat*>(status), 0);
  if (result != 0) Note(Traced::kNotFound, path);
  return result;
}

// Also at exit, for those that were opened on the way, as tileiras opens libNVVM.
__attribute__((destructor)) void NoteLibraries() {
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t /*size*/, void* /*data*/) {
        Note(Traced::kLibrary, library->dlpi_name);
        return 0;
      },
      nullptr);
}

__attribute__((constructor)) void NoteProgram() {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel passes it as a number.
  const char* program = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
  const int file = openat(AT_FDCWD, program, O_PATH | O_CLOEXEC);
  Note(Traced::kProgram, program, file);
  close(file);
  NoteLibraries();
}

}  // namespace

// NOLINTBEGIN(readability-*, bugprone-reserved-identifier): these are libc's names.
#pragma GCC visibility push(default)
extern "C" {
int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const bool creates = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  const int file = openat(AT_FDCWD, path, flags, creates ? va_arg(rest, mode_t) : 0);
  va_end(rest);
  NoteOpen(path, (flags & O_ACCMODE) == O_RDONLY, file);
  return file;
}
int open64(const char* path, int flags, ...) __attribute__((alias("open")));

FILE* fopen(const char* path, const char* mode) {
  static auto* const next = ARCHD_NEXT(fopen);
  FILE* file = next(path, mode);
  NoteOpen(path, mode[0] == 'r', file != nullptr ? fileno(file) : -1);
  return file;
}
FILE* fopen64(const char* path, const char* mode) __attribute__((alias("fopen")));

int stat(const char* path, struct stat* status) noexcept { return Stat(path, status); }
int stat64(const char* path, struct stat64* status) noexcept { return Stat(path, status); }
int __xstat(int, const char* path, void* status) { return Stat(path, status); }
int __xstat64(int, const char* path, void* status) { return Stat(path, status); }

// gcc opens a system header by its real path, which hides the links that led there.
char* canonicalize_file_name(const char* path) noexcept {
  static auto* const next = ARCHD_NEXT(canonicalize_file_name);
  char* answer = next(path);
  if (answer != nullptr && strcmp(path, answer) != 0) Note(Traced::kResolved, path, -1, answer);
  return answer;
}
char* realpath(const char* path, char* buffer) noexcept {
  char* answer = canonicalize_file_name(path);
  if (answer == nullptr || buffer == nullptr) return answer;
  memcpy(buffer, answer, strlen(answer) + 1);
  free(answer);
  return buffer;
}
char* __realpath_chk(const char* path, char* buffer, size_t) { return realpath(path, buffer); }

tm* localtime_r(const time_t* time, tm* result) noexcept {
  static auto* const next = ARCHD_NEXT(localtime_r);
  Note(Traced::kClock, "");
  return next(time, result);
}
tm* localtime(const time_t* time) noexcept {
  static auto* const next = ARCHD_NEXT(localtime);
  Note(Traced::kClock, "");
  return next(time);
}

char* getcwd(char* buffer, size_t size) noexcept {
  static auto* const next = ARCHD_NEXT(getcwd);
  if (getenv(archd::impl::kHideFolderVariable) == nullptr) return next(buffer, size);
  if (buffer == nullptr) return strdup(archd::impl::kWorkingFolder);
  if (size > strlen(archd::impl::kWorkingFolder))
    return static_cast<char*>(
        memcpy(buffer, archd::impl::kWorkingFolder, strlen(archd::impl::kWorkingFolder) + 1));
  errno = ERANGE;
  return nullptr;
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-*, bugprone-reserved-identifier)
