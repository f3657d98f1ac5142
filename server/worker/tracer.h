// libarchd-trace.so notes which paths a compiler tries to read. NVRTC cannot list them, and no
// compiler lists the ones it did not find. The worker links it, and preloads it into nvcc.
//
// It appends to the file that the variable below names, once that is set. An entry is the process
// id; "+" for an open, "-" for a failed open or "?" for a failed stat; the path; and a NUL.
#pragma once

namespace archd::impl {

inline constexpr const char* kTraceVariable = "ARCHD_TRACE_FILE";
// While it traces, this is what a compiler is told its working folder is. Debug and line
// information then names no job's own folder, and equal sources give equal images.
inline constexpr const char* kWorkingFolder = "/proc/self/cwd";
inline constexpr const char* kTracerLibrary = "libarchd-trace.so";

}  // namespace archd::impl
