#include "tests/support/fixture.h"

#include <unistd.h>

#include <filesystem>

#include "server/toolkit/layout.h"

namespace archd::impl::test {
namespace {

// Tests run side by side, and a compile that yielded to all the others would seem to hang.
constexpr const char* kFullSpeed = "--job-nice=0";

class SharedDaemon : public ::testing::Environment {
 public:
  Daemon& Get() {
    if (!daemon_)
      daemon_.emplace(folder_, Strings{"--toolkit", CudaPath(), "--toolkit", DepsPath("cuda-12.9"),
                                       "--jobs", "2", kFullSpeed});
    return *daemon_;
  }
  void TearDown() override {
    daemon_.reset();
    RemoveTree(folder_);
  }

 private:
  const std::string folder_ = Format("/tmp/archd-test-shared-{}", getpid());
  std::optional<Daemon> daemon_;
};

auto* const kShared =
    static_cast<SharedDaemon*>(::testing::AddGlobalTestEnvironment(new SharedDaemon));

}  // namespace

std::string ValueKernel(std::string_view expression) {
  // The test's name keeps its sources apart from those of others on the same daemon.
  const ::testing::TestInfo* test = ::testing::UnitTest::GetInstance()->current_test_info();
  return Format(
      "template <long kValue> __global__ void value() {{}}\ntemplate __global__ void "
      "value<({})>();\n// "
      "{}\n",
      expression, test->name());
}

std::string SlowKernel(std::string_view expression) {
  return "#include <cub/block/block_radix_sort.cuh>\n" + ValueKernel(expression);
}

std::string Built::kernels() const {
  if (output.status != 0) return output.err;
  Strings names;
  for (const Json& kernel : variant["kernels"])
    names.push_back(ReplaceAll(kernel["name"].get<std::string>(), "l>", ">"));
  return Join(names, " ");
}

Strings BuildCommand(const Strings& arguments) {
  Strings command = {Program("bin/archctl"), "build", "--json"};
  if (std::count(arguments.begin(), arguments.end(), "--arch") == 0)
    Append(command, {"--arch", "sm_90"});
  Append(command, arguments);
  return command;
}

Built ReadBuild(Output output) {
  Built built{std::move(output), Json::object()};
  if (built.output.status == 0) built.variant = built.output.json()[0]["variants"][0];
  return built;
}

std::string ErrorOf(const std::function<void()>& work) {
  try {
    work();
  } catch (const std::exception& error) {
    return error.what();
  }
  return "no error";
}

Daemon& InWorld::StartDaemon(Strings flags, const Strings& environment, const Strings& wrapper) {
  flags.emplace_back(kFullSpeed);
  Daemon& daemon = daemons_.emplace_back(Path(Format("daemon-{}", daemons_.size())), flags,
                                         environment, wrapper);
  daemon.Use();
  return daemon;
}

std::string InWorld::ScriptedToolkit(const std::string& name, std::string_view script) const {
  namespace fs = std::filesystem;
  const ToolkitLayout real = FindToolkitFiles({CudaPath()}).layout;
  std::string folder = Path(name);
  if (!IsFolder(folder)) {
    fs::create_directories(folder + "/lib");
    fs::create_directories(folder + "/bin");
    fs::create_directories(folder + "/include");
    for (const std::string& library : {real.nvrtc, real.nvrtc_builtins})
      fs::create_symlink(library, JoinPath(folder + "/lib", NameOf(library)));
    fs::copy_file(real.ptxas, folder + "/bin/real-ptxas");
    Write(name + "/include/toolkit.h", "#define TOOLKIT_VALUE 1\n");
  }
  Write(name + "/bin/ptxas",
        Format("#!/bin/bash\n{}\nexec \"${{0%/*}}/real-ptxas\" \"$@\"\n", script));
  return folder;
}

Strings InWorld::FakeGpus(std::string_view capabilities, std::string_view driver) {
  return {"LD_LIBRARY_PATH=" + Program("fake-driver"), Format("FAKE_GPUS={}", capabilities),
          Format("FAKE_DRIVER={}", driver)};
}

WithDaemon::WithDaemon() : daemon(kShared->Get()), before_(daemon.Stats()) { daemon.Use(); }

}  // namespace archd::impl::test
