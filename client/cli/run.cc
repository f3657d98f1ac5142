// archctl run.
#include <unistd.h>

#include "client/cli/commands.h"
#include "client/core/config.h"
#include "common/base/files.h"
#include "common/base/locations.h"
#include "common/base/process.h"

namespace archd::impl {
namespace {

// Last, so that a sanitizer's runtime stays first.
void AddTo(const char* variable, const std::string& item) {
  const std::string old = GetEnv(variable);
  if (!old.contains(item)) setenv(variable, (old.empty() ? item : old + ":" + item).c_str(), 1);
}

}  // namespace

int RunProgram(const Strings& command) {
  if (command.empty()) Fail(Code::kInvalid, "name the program after --");
  Config::Load();  // The shim says nothing of a wrong setting.
  const std::string folder = InstallPrefix() + "/lib";
  const std::string name = "libarchd-shim.so";
  if (!FileStamp::Of(JoinPath(folder, name)) || folder.contains(':'))
    Fail(Code::kInvalid, "{}/{} is missing, or has a colon in its path", folder, name);
  // LD_PRELOAD cannot hold a space.
  if (folder.contains(' ')) AddTo("LD_LIBRARY_PATH", folder);
  AddTo("LD_PRELOAD", folder.contains(' ') ? name : JoinPath(folder, name));
  execvp(command[0].c_str(), const_cast<char**>(CStrings(command).data()));
  FailErrno(Code::kInvalid, "cannot run {}", command[0]);
}

}  // namespace archd::impl
