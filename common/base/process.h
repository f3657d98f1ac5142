// Child processes. No shell is involved anywhere.
#pragma once

#include <sys/types.h>

#include <map>

#include "common/base/clock.h"
#include "common/base/files.h"

namespace archd::impl {

struct Command {
  Strings arguments;                   // The first is the program's path.
  std::optional<Strings> environment;  // Default: this process's.
  std::string folder;                  // Default: this process's.
  // The child's descriptors, and which of ours each one copies. Of 0 to 2, those not named are
  // /dev/null; all others are closed.
  std::map<int, int> descriptors;
  bool new_session = false;
  bool inherits_descriptors = false;  // In place of `descriptors`, the child gets all of ours.
};

// Safe in a process with threads. Throws kInternal.
pid_t Spawn(const Command& command);
// The wait status; 0 if the program around us has reaped the child.
int Wait(pid_t child);

struct Finished {
  int status = 0;      // As from waitpid.
  std::string output;  // Standard output and error, cut at `max_output`.
};
// Past the deadline, kills the child and throws kDeadline.
Finished Run(Command command, Deadline deadline = kNever, size_t max_output = SIZE_MAX);

// What a program prints when it is asked a question. Throws kUnsupported if it fails.
std::string OutputOf(const Command& command);

// "exited with status 1", "was killed by signal 9 (Killed)".
std::string DescribeStatus(int status);

// Lets this process open as many files as it may.
void RaiseFileLimit();

// An environment is a list of "NAME=VALUE".
Strings CurrentEnvironment();
// Empty if unset.
std::string_view GetVariable(const Strings& environment, std::string_view name);
void SetVariable(Strings& environment, std::string_view name, std::string_view value);
void UnsetVariable(Strings& environment, std::string_view name);

// Empty if unset.
std::string GetEnv(const char* name);
// The first executable `name` on PATH, or empty.
std::string FindOnPath(std::string_view name, std::string_view path = GetEnv("PATH"));

}  // namespace archd::impl
