// libarchd-catch.so finds out what a wrapper script really runs.
//
// Nobody can tell that from the script's text, or from what it did last time. So the script runs,
// with this library preloaded. Its constructor then runs inside each program that the script
// starts, and in the real compiler it sees the final arguments and environment.
#pragma once

namespace archd::impl {

inline constexpr const char* kCatcherLibrary = "libarchd-catch.so";

inline constexpr const char* kCatcherPrefix = "ARCHD_CATCH_";  // Of the variables below.
// The library's own entry in LD_PRELOAD, and the file to which it appends its report.
inline constexpr const char* kCatcherVariable = "ARCHD_CATCH_LIBRARY";
inline constexpr const char* kReportVariable = "ARCHD_CATCH_REPORT";
// One of these two is set. With the first, a real nvcc becomes a call of that launcher. With the
// second, a real compiler that has this text in an argument reports its call, and exits at once.
inline constexpr const char* kLauncherVariable = "ARCHD_CATCH_LAUNCHER";
inline constexpr const char* kMarkerVariable = "ARCHD_CATCH_MARKER";

// A report is a list of fields: one of these letters, a value, and a NUL.
enum class Reported : char {
  kOtherProgram = 'P',  // As it was named to exec; for a script, the script.
  kCompiler = 'C',
  // These follow the compiler.
  kArgument = 'A',
  kVariable = 'V',
  kFolder = 'F',
  kStreams = 'S',  // The inode numbers of standard output and error.
};

}  // namespace archd::impl
