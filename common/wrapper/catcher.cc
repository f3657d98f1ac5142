#include "common/wrapper/catcher.h"

#include <alloca.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <span>
#include <string_view>
#include <tuple>

#include "common/wrapper/recognize.h"

namespace archd::impl {
namespace {

using Exec = int (*)(const char*, char* const*, char* const*);
using List = std::span<char* const>;

constexpr std::string_view kPreload = "LD_PRELOAD=";
constexpr std::string_view kEnvProgram = "/usr/bin/env";

Exec real_execve = nullptr;
Exec real_execvpe = nullptr;
const char* library = nullptr;  // Null once the compiler is caught.
const char* launcher = nullptr;
const char* report_path = nullptr;
// What the catcher and the launcher need, kept for a wrapper that clears the environment.
std::array<char*, 64> own_variables{};

List ListOf(char* const* strings) {
  size_t size = 0;
  while (strings != nullptr && strings[size] != nullptr) ++size;
  return {strings, size};
}

void KeepOwnVariables() {
  size_t kept = 0;
  for (char* variable : ListOf(environ)) {
    const std::string_view text = variable;
    if ((text.starts_with("ARCHD_") || text.starts_with("XDG_") || text.starts_with("HOME=") ||
         text.starts_with("CUDA_HOME=") || text.starts_with("CUDA_PATH=")) &&
        kept + 1 < own_variables.size())
      own_variables[kept++] = variable;
  }
}

// Takes the catcher out of a value of LD_PRELOAD. Returns whether anything is left.
bool RemoveOwnPreload(char* preloads) {
  if (char* own = strstr(preloads, library)) {
    const char* rest = own + strlen(library);
    rest += strspn(rest, " ");
    memmove(own, rest, strlen(rest) + 1);
  }
  return *preloads != '\0';
}

// Leaves the environment as the wrapper made it.
void Release() {
  if (char* preloads = getenv("LD_PRELOAD"); preloads != nullptr && !RemoveOwnPreload(preloads))
    unsetenv("LD_PRELOAD");
  library = nullptr;
  for (const char* name : {kCatcherVariable, kReportVariable, kLauncherVariable, kMarkerVariable})
    unsetenv(name);
}

// It allocates nothing.
class ReportFile {
 public:
  ReportFile() : file_(open(report_path, O_WRONLY | O_APPEND | O_CLOEXEC)) {}
  ReportFile(const ReportFile&) = delete;
  ~ReportFile() { close(file_); }

  void Add(Reported what, const char* value) const {
    const std::array<iovec, 2> field{{{&what, 1}, {const_cast<char*>(value), strlen(value) + 1}}};
    std::ignore = writev(file_, field.data(), field.size());
  }

 private:
  int file_;
};

unsigned long InodeOf(int descriptor) {
  struct stat status{};
  fstat(descriptor, &status);
  return status.st_ino;
}

void ReportCall(const char* program, List arguments) {
  const ReportFile report;
  Release();
  report.Add(Reported::kCompiler, program);
  for (const char* argument : arguments.subspan(1)) report.Add(Reported::kArgument, argument);
  for (const char* variable : ListOf(environ)) report.Add(Reported::kVariable, variable);
  std::array<char, PATH_MAX> text{};
  report.Add(Reported::kFolder, getcwd(text.data(), text.size()) != nullptr ? text.data() : "");
  snprintf(text.data(), text.size(), "%lu %lu", InodeOf(STDOUT_FILENO), InodeOf(STDERR_FILENO));
  report.Add(Reported::kStreams, text.data());
}

// A compiler finds its parts from argv[0]. archd runs it by its path, which must come to the same.
bool IsNamedTruly(std::string_view program, std::string_view name) {
  if (!name.contains('/')) return program.substr(program.rfind('/') + 1) == name;
  return name.substr(0, name.rfind('/')) == program.substr(0, program.rfind('/'));
}

bool IsSameFile(const char* one, const char* other) {
  std::array<struct stat, 2> status{};
  return stat(one, status.data()) == 0 && stat(other, &status[1]) == 0 &&
         status[0].st_dev == status[1].st_dev && status[0].st_ino == status[1].st_ino;
}

// The launcher gets `environment` without the catcher. If this returns, nvcc runs as it would have.
void BecomeLauncher(const char* nvcc, List arguments, List environment) {
  ReportFile().Add(Reported::kCompiler, nvcc);
  auto** words = static_cast<const char**>(alloca((arguments.size() + 2) * sizeof(char*)));
  *std::ranges::copy(arguments, words + 1).out = nullptr;
  words[0] = "archd-nvcc";
  words[1] = nvcc;
  auto** variables = static_cast<char**>(alloca((environment.size() + 1) * sizeof(char*)));
  char** end = variables;
  for (char* variable : environment) {
    const std::string_view text = variable;
    if (text.starts_with(kCatcherPrefix)) continue;
    if (text.starts_with(kPreload)) {
      variable = static_cast<char*>(memcpy(alloca(text.size() + 1), variable, text.size() + 1));
      if (!RemoveOwnPreload(variable + kPreload.size())) continue;
    }
    *end++ = variable;
  }
  *end = nullptr;
  real_execve(launcher, const_cast<char**>(words), variables);
}

void HandOver(const char* program, List arguments) {
  if (IsSameFile(program, launcher)) {
    ReportFile().Add(Reported::kCompiler, program);
    Release();
  } else if (IsNamedTruly(program, arguments[0]) && IsRealNvcc(program)) {
    BecomeLauncher(program, arguments, ListOf(environ));
    Release();
  }
}

// Starts the launcher in place of an exec of nvcc, or of `env NAME=VALUE... nvcc`. Loading either
// program would take a sixth of a hit's time. What this passes over is caught as it starts.
void HandOverEarly(const char* program, List arguments, List environment) {
  if (arguments.empty() || !std::string_view(program).contains('/')) return;
  auto** variables =
      static_cast<char**>(alloca((environment.size() + arguments.size()) * sizeof(char*)));
  char** end = std::ranges::copy(environment, variables).out;
  if (program == kEnvProgram && IsNamedTruly(program, arguments[0])) {
    for (arguments = arguments.subspan(1); !arguments.empty(); arguments = arguments.subspan(1)) {
      const std::string_view word = arguments[0];
      if (word.starts_with('-')) return;
      if (!word.contains('=')) break;
      char** old = std::find_if(variables, end, [&](std::string_view variable) {
        return variable.starts_with(word.substr(0, word.find('=') + 1));
      });
      *(old != end ? old : end++) = arguments[0];
    }
    if (arguments.empty()) return;
    program = arguments[0];
  }
  const std::string_view path = program;
  if (path.contains('/') && path.substr(path.rfind('/')).contains("nvcc") &&
      IsNamedTruly(path, arguments[0]) && access(program, X_OK) == 0 && IsRealNvcc(program))
    BecomeLauncher(program, arguments, {variables, end});
}

// glibc gives a constructor the arguments of main.
__attribute__((constructor)) void Catch(int count, char** words) {
  real_execve = reinterpret_cast<Exec>(dlsym(RTLD_NEXT, "execve"));
  real_execvpe = reinterpret_cast<Exec>(dlsym(RTLD_NEXT, "execvpe"));
  report_path = getenv(kReportVariable);
  if (report_path == nullptr || count == 0) return;
  library = getenv(kCatcherVariable);
  if (library == nullptr) return;
  KeepOwnVariables();
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel passes it as a number.
  const char* program = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
  const List arguments(words, count);
  launcher = getenv(kLauncherVariable);
  if (launcher != nullptr) return HandOver(program, arguments);

  // A wrapper may first ask the compiler something, such as its version. That call runs.
  const char* marker = getenv(kMarkerVariable);
  const auto is_marked = [&](const char* word) { return strstr(word, marker) != nullptr; };
  if (marker != nullptr && std::ranges::any_of(arguments, is_marked) &&
      IsNamedTruly(program, words[0]) && (IsRealHostCompiler(program) || IsRealNvcc(program))) {
    ReportCall(program, arguments);
    _exit(0);
  }
  ReportFile().Add(Reported::kOtherProgram, program);
}

// Keeps the catcher in the environment of the next program, as after `env -i`. It may run after
// vfork, and so allocates nothing.
int Execute(Exec exec, const char* program, char* const* words, char* const* environment) {
  if (library == nullptr) return exec(program, words, environment);
  const List given = ListOf(environment);
  const auto has = [&](std::string_view start) {
    return std::ranges::find_if(given,
                                [&](std::string_view one) { return one.starts_with(start); });
  };
  auto** all =
      static_cast<char**>(alloca((given.size() + own_variables.size() + 1) * sizeof(char*)));
  char** end = std::ranges::copy(given, all).out;
  if (has(kReportVariable) == given.end())
    end = std::ranges::copy(ListOf(own_variables.data()), end).out;
  const auto preload = has(kPreload);
  const char* others = preload != given.end() ? *preload + kPreload.size() : "";
  if (strstr(others, library) == nullptr) {
    const size_t size = kPreload.size() + strlen(library) + strlen(others) + 2;
    char* variable = static_cast<char*>(alloca(size));
    snprintf(variable, size, "LD_PRELOAD=%s %s", library, others);
    (preload != given.end() ? all[preload - given.begin()] : *end++) = variable;
  }
  *end = nullptr;
  if (launcher != nullptr) HandOverEarly(program, ListOf(words), ListOf(all));
  return exec(program, words, all);
}

}  // namespace
}  // namespace archd::impl

// NOLINTBEGIN(readability-*): these are libc's names.
#pragma GCC visibility push(default)
extern "C" {
int execve(const char* path, char* const* words, char* const* environment) noexcept {
  return archd::impl::Execute(archd::impl::real_execve, path, words, environment);
}
int execvpe(const char* name, char* const* words, char* const* environment) noexcept {
  return archd::impl::Execute(archd::impl::real_execvpe, name, words, environment);
}
int execv(const char* path, char* const* words) noexcept { return execve(path, words, environ); }
int execvp(const char* name, char* const* words) noexcept { return execvpe(name, words, environ); }
}
#pragma GCC visibility pop
// NOLINTEND(readability-*)
