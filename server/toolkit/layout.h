// Finds toolkits, and the parts of one.
#pragma once

#include "server/worker/job.h"

namespace archd::impl {

struct ToolkitSource {
  std::string folder;         // As given: it may be a symbolic link that is repointed later.
  std::string found_by;       // For people.
  std::string host_compiler;  // Empty for the choice of nvcc's wrapper, or else the system's g++.
};

// The toolkits of a daemon that was given none.
std::vector<ToolkitSource> DefaultToolkits();

struct ToolkitFiles {
  ToolkitLayout layout;
  // The programs and libraries that shape code, by role, reached through the folder as given.
  std::vector<std::pair<std::string, std::string>> binaries;
  Strings system_header_folders;
  Strings wrappers;          // Scripts that lead to the compilers. Their text is in no key.
  std::string nvcc_problem;  // Why it cannot be used, if that is known without a trial.
};

// Knows the layouts of NVIDIA's installers, conda and wheels. Throws kUnsupported if the folder
// holds no compiler.
ToolkitFiles FindToolkitFiles(const ToolkitSource& source);

}  // namespace archd::impl
