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

}  // namespace

Catcher::Catcher() : library_(Format("{}/lib/archd/{}", InstallPrefix(), kCatcherLibrary)) {
  library_file_ = Fd(open(library_.c_str(), O_RDONLY | O_CLOEXEC));
  if (!library_file_) FailErrno(Code::kInternal, "cannot read {}", library_);
  // LD_PRELOAD has no way to quote these.
  if (library_.find_first_of(" :") != std::string::npos) library_ = PathTo(library_file_);
}

Strings Catcher::AddTo(Strings environment, const char* mode, std::string_view value) const {
  SetVariable(environment, "LD_PRELOAD",
              Format("{} {}", library_, GetVariable(environment, "LD_PRELOAD")));
  SetVariable(environment, kCatcherVariable, library_);
  SetVariable(environment, kReportVariable, PathTo(report_));
  SetVariable(environment, mode, value);
  SetVariable(environment, "CCACHE_DISABLE", "1");  // Its hit would start no compiler.
  return environment;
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
