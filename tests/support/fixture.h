// What most end-to-end tests start from.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <deque>

#include "tests/support/world.h"

namespace archd::impl::test {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

// A source whose one kernel is named after the value of `expression`, so that what was compiled
// shows without a GPU: "value<7>".
std::string ValueKernel(std::string_view expression);
// A source that takes a second or two to compile, and otherwise is a ValueKernel.
std::string SlowKernel(std::string_view expression);

// One variant, as `archctl build --json` reports it.
struct Built {
  Output output;
  Json variant;

  std::string origin() const { return variant.value("origin", "none"); }
  std::string compiler() const { return variant.value("compiler", "none"); }
  std::string arch() const { return variant.value("arch", "none"); }
  // The kernels' names, or the error.
  std::string kernels() const;
};
// For sm_90, unless the arguments name targets.
Strings BuildCommand(const Strings& arguments);
Built ReadBuild(Output output);
inline Built Build(const Strings& arguments, const Strings& environment = {}) {
  return ReadBuild(Execute(BuildCommand(arguments), environment));
}

MATCHER_P2(FailsWith, status, text, "") {
  *result_listener << arg;
  return arg.status == status && ::testing::Matches(text)(arg.err);
}

// The code and message of what `work` throws.
std::string ErrorOf(const std::function<void()>& work);

class InWorld : public ::testing::Test, public World {
 protected:
  // A daemon of the test's own, already in use.
  Daemon& StartDaemon(Strings flags = {}, const Strings& environment = {},
                      const Strings& wrapper = {});
  // A toolkit of the real NVRTC and headers, whose ptxas runs the shell `script` and then the real
  // one.
  std::string ScriptedToolkit(const std::string& name, std::string_view script) const;
  // The variables that put a fake driver with these devices in place of the real one.
  static Strings FakeGpus(std::string_view capabilities, std::string_view driver = "13.0");

 private:
  std::deque<Daemon> daemons_;
};

// With the daemon that the tests of one program share. It has CUDA 13 and 12.9.
class WithDaemon : public InWorld {
 protected:
  WithDaemon();

  // Since the test began.
  uint64_t Counted(const char* counter) const {
    return daemon.Count(counter) - before_.value(counter, uint64_t{0});
  }

  Daemon& daemon;

 private:
  Json before_;
};

}  // namespace archd::impl::test
