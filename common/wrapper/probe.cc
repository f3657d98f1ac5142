#include "common/wrapper/probe.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/base/locations.h"
#include "common/wrapper/catcher.h"

namespace archd::impl {
namespace {

// It leads to the file also from a process that has closed its descriptors.
std::string PathTo(const Fd& file) { return Format("/proc/{}/fd/{}", getpid(), file.get()); }

uint64_t InodeOf(const Fd& file) { return FileStamp::Of(PathTo(file)).value_or(FileStamp()).inode; }

std::string LibraryPath() { return Format("{}/lib/archd/{}", InstallPrefix(), kCatcherLibrary); }

// LD_PRELOAD has no way to quote its separators.
bool CanPreload(std::string_view path) { return !path.contains(' ') && !path.contains(':'); }

Strings WithCatcher(Strings environment, std::string_view library, std::string_view report,
                    const char* mode, std::string_view value) {
  SetVariable(environment, "LD_PRELOAD",
              Format("{} {}", library, GetVariable(environment, "LD_PRELOAD")));
  SetVariable(environment, kCatcherVariable, library);
  SetVariable(environment, kReportVariable, report);
  SetVariable(environment, mode, value);
  SetVariable(environment, "CCACHE_DISABLE", "1");  // Its hit would start no compiler.
  return environment;
}

}  // namespace

Catcher::Catcher() : library_(LibraryPath()) {
  library_file_ = Fd(open(library_.c_str(), O_RDONLY | O_CLOEXEC));
  if (!library_file_) FailErrno(Code::kInternal, "cannot read {}", library_);
  if (!CanPreload(library_)) library_ = PathTo(library_file_);
}

void Catcher::Exec(const Strings& arguments, std::string_view launcher) {
  const std::string library = LibraryPath();
  if (!CanPreload(library) || access(library.c_str(), R_OK) != 0) return;
  const Strings environment =
      WithCatcher(CurrentEnvironment(), library, "/dev/null", kLauncherVariable, launcher);
  execve(arguments[0].c_str(), const_cast<char**>(CStrings(arguments).data()),
         const_cast<char**>(CStrings(environment).data()));
}

Strings Catcher::AddTo(Strings environment, const char* mode, std::string_view value) const {
  return WithCatcher(std::move(environment), library_, PathTo(report_), mode, value);
}

WrapperProbe::WrapperProbe(Strings arguments, Strings environment, std::string_view marker)
    : wrapper_(arguments.at(0)),
      process_(
          Spawn({.arguments = std::move(arguments),
                 .environment = catcher_.AddTo(std::move(environment), kMarkerVariable, marker),
                 .descriptors = {{STDOUT_FILENO, out_.get()}, {STDERR_FILENO, err_.get()}}})) {}

WrapperProbe::~WrapperProbe() {
  if (process_ != 0) Wait(process_);
}

Invocation WrapperProbe::Finish() {
  const int status = Wait(std::exchange(process_, 0));
  Invocation call{.out = ReadFromStart(out_), .err = ReadFromStart(err_)};
  const auto refuse = [&](std::string_view what) {
    Fail(Code::kUnsupported, "{} {}", wrapper_, what);
  };
  if (status != 0) refuse(Format("{}: {}", DescribeStatus(status), Trim(call.err)));
  const std::string report = catcher_.Report();
  for (const std::string_view field : Split(report, {"\0", 1})) {
    const std::string value(field.substr(1));
    switch (const auto what = static_cast<Reported>(field[0])) {
      case Reported::kOtherProgram:
      case Reported::kCompiler:
        if (!call.arguments.empty()) refuse(Format("runs {} after the compiler", value));
        (what == Reported::kCompiler ? call.arguments : call.wrappers)
            .push_back(AbsolutePath(value));
        break;
      case Reported::kArgument:
        call.arguments.push_back(value);
        break;
      case Reported::kVariable:
        call.environment.push_back(value);
        break;
      case Reported::kFolder:
        if (value != RealPath(".")) refuse("runs the compiler in another folder");
        break;
      case Reported::kStreams:
        if (value != Format("{} {}", InodeOf(out_), InodeOf(err_)))
          refuse("redirects the compiler's messages");
        break;
    }
  }
  if (call.arguments.empty()) refuse("starts no dynamically linked nvcc, GCC or Clang");
  return call;
}

}  // namespace archd::impl
