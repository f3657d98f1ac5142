// libarchd-trace.so notes what a compiler reads, tries to read, writes and runs. NVRTC cannot list
// its headers, and no compiler lists the ones that it did not find. The daemon's worker links the
// library; the worker and the launcher preload it into compilers.
#pragma once

#include <cstdint>

namespace archd::impl {

inline constexpr const char* kTracerLibrary = "libarchd-trace.so";
// Names the file to append to. Nothing is noted while it is unset.
inline constexpr const char* kTraceVariable = "ARCHD_TRACE_FILE";
// While this is set, a compiler is told that its working folder is kWorkingFolder. Debug and line
// information then name no particular folder, and equal sources give equal images.
inline constexpr const char* kHideFolderVariable = "ARCHD_HIDE_FOLDER";
inline constexpr const char* kWorkingFolder = "/proc/self/cwd";

enum class Traced : uint32_t {
  kRead,
  kNotOpened,
  kNotFound,  // By stat.
  kWritten,
  kResolved,  // By realpath; a NUL and the answer follow the path.
  kProgram,   // As it was named to exec.
  kLibrary,
  kClock,  // The local time was asked for, as for __DATE__ and __TIME__.
};

// The file holds one of these before each path.
struct TraceHeader {
  Traced what;
  int32_t process;
  uint64_t path_bytes;
  // Of a file that was read or run, when it was opened.
  uint64_t mode, device, inode, size, mtime_ns, ctime_ns;
};

}  // namespace archd::impl
