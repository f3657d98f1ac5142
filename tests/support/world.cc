#include "tests/support/world.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include "client/core/connection.h"
#include "common/base/locations.h"

namespace archd::impl::test {
namespace {

std::string Setting(const char* variable, const char* built_in) {
  return GetEnv(variable).empty() ? built_in : GetEnv(variable);
}

std::string NameOfVariable(const std::string& variable) {
  return variable.substr(0, variable.find('='));
}

// What earlier daemons of this build learnt of the toolkits, which saves each a second and a half.
std::string SharedMemo() { return Program("test-memo"); }

void CopyFiles(const std::string& from, const std::string& to) {
  MakeFolders(to);
  for (const std::string& name : ListFolder(from)) {
    const auto bytes = name[0] == '.' ? std::unexpected(std::errc::no_such_file_or_directory)
                                      : TryReadFile(JoinPath(from, name));
    if (bytes) ReplaceFile(JoinPath(to, name), *bytes, Durability::kCache);
  }
}

}  // namespace

std::string Program(std::string_view name) { return JoinPath(InstallPrefix(), name); }
std::string SourcePath(std::string_view path) {
  return JoinPath(Setting("TEST_SOURCE", ARCHD_SOURCE), path);
}
std::string KernelPath(std::string_view name) {
  return SourcePath(Format("tests/bench/kernels/{}.cu", name));
}
std::string DepsPath(std::string_view path) {
  return JoinPath(Setting("TEST_DEPS", ARCHD_DEPS), path);
}
std::string CudaPath(std::string_view path) {
  return NormalPath(JoinPath(Setting("TEST_CUDA", ARCHD_CUDA), path));
}

uint64_t Scale(const char* variable, uint64_t usual) {
  return ParseNumber(GetEnv(variable)).value_or(usual);
}

std::ostream& operator<<(std::ostream& stream, const Output& output) {
  return stream << "status " << output.status << "\n"
                << output.out.substr(0, 4000) << output.err.substr(0, 4000);
}

Process::Process(Strings arguments, const Strings& environment)
    : out_(MemoryFile()), err_(MemoryFile()) {
  fcntl(err_.get(), F_SETFL, O_APPEND);
  Strings variables = CurrentEnvironment();
  for (const std::string& change : environment) {
    std::erase_if(variables, [&](const std::string& variable) {
      return NameOfVariable(variable) == NameOfVariable(change);
    });
    if (change.contains('=')) variables.push_back(change);
  }
  if (!arguments[0].contains('/')) arguments[0] = FindOnPath(arguments[0]);
  pid_ = Spawn({.arguments = std::move(arguments),
                .environment = variables,
                .descriptors = {{1, out_.get()}, {2, err_.get()}}});
}

Process::~Process() {
  if (pid_ != 0) Signal(SIGKILL);
}

std::string Process::err() const { return ReadFromStart(err_); }

Output Process::Wait() {
  int status = 0;
  rusage usage{};
  wait4(std::exchange(pid_, 0), &status, 0, &usage);
  return {WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status), ReadFromStart(out_),
          err(), static_cast<uint64_t>(usage.ru_maxrss) * 1024};
}

Output Process::Signal(int signal) {
  kill(pid_, signal);
  return Wait();
}

Output Ctl(Strings arguments, const Strings& environment) {
  arguments.insert(arguments.begin(), Program("bin/archctl"));
  return Execute(std::move(arguments), environment);
}

std::vector<pid_t> ChildrenOf(pid_t parent) {
  std::vector<pid_t> children;
  for (const std::string& name : ListFolder("/proc")) {
    const std::string status =
        IsDigit(name[0]) ? TryReadFile("/proc/" + name + "/status").value_or("") : "";
    if (status.contains(Format("\nPPid:\t{}\n", parent))) children.push_back(std::stoi(name));
  }
  return children;
}

World::World()
    : folder_("/tmp/archd-test-XXXXXX"),
      previous_folder_(AbsolutePath("")),
      previous_environment_(CurrentEnvironment()) {
  if (mkdtemp(folder_.data()) == nullptr || chdir(folder_.c_str()) != 0)
    FailErrno(Code::kInternal, "no test folder");
  for (const std::string& variable : previous_environment_) {
    if (variable.starts_with("ARCHD_")) unsetenv(NameOfVariable(variable).c_str());
  }
  for (const char* variable : {"XDG_RUNTIME_DIR", "XDG_CACHE_HOME", "XDG_DATA_HOME"}) {
    MakeFolders(Path(Lower(variable)));
    setenv(variable, Path(Lower(variable)).c_str(), 1);
  }
  setenv("CUDA_HOME", CudaPath().c_str(), 1);
  NewNode();
}

World::~World() {
  try {
    StopPrivateDaemon();
  } catch (const Error&) {  // They also end by themselves, once their sockets are gone.
  }
  std::ignore = chdir(previous_folder_.c_str());
  RemoveTree(folder_);
  clearenv();
  for (const std::string& variable : previous_environment_) {
    setenv(NameOfVariable(variable).c_str(), variable.substr(variable.find('=') + 1).c_str(), 1);
  }
}

std::string World::Write(const std::string& name, std::string_view text) const {
  std::string path = Path(name);
  std::filesystem::create_directories(FolderOf(path));
  WriteFile(path, text);
  chmod(path.c_str(), text.starts_with("#!") ? 0755 : 0644);
  return path;
}

void World::NewNode() { setenv("ARCHD_CACHE_DIR", Path(Format("node-{}", ++nodes_)).c_str(), 1); }

Daemon::Daemon(std::string folder, Strings flags, Strings environment, Strings wrapper)
    : folder_(std::move(folder)),
      command_(std::move(wrapper)),
      environment_(std::move(environment)) {
  MakeFolders(store() + "/state");
  MakeFolders(SharedMemo());
  CopyFiles(SharedMemo(), store() + "/memo");
  if (std::count(flags.begin(), flags.end(), "--toolkit") == 0)
    Append(flags, {"--toolkit", CudaPath()});
  Append(command_, {Program("bin/archd"), "--listen", address(), "--store", store()});
  Append(command_, flags);
  Start();
}

void Daemon::Start() {
  process_ = std::make_unique<Process>(command_, environment_);
  std::string log;
  Eventually([&] {
    log = process_->err();
    return log.contains("\"started\"") || log.contains("archd: ");
  });
  for (const std::string_view line : Split(log, "\n")) {
    if (!line.contains("\"started\"")) continue;
    started_ = Json::parse(line);
    return;
  }
  Fail(Code::kInternal, "the daemon did not start: {}", log);
}

void Daemon::Stop() {
  if (!process_) return;
  const Output output = std::exchange(process_, nullptr)->Signal(SIGTERM);
  if (output.status != 0) {  // A sanitizer's report, for one. No test may pass after that.
    WriteAll(STDERR_FILENO, Format("the daemon ended with status {}:\n{}", output.status,
                                   output.err.substr(output.err.size() -
                                                     std::min<size_t>(output.err.size(), 8000))));
    abort();
  }
  for (const std::string& toolkit : {CudaPath(), DepsPath("cuda-12.9"), DepsPath("cuda-13.5")}) {
    for (const char* kind : {".digests", ".probe"}) {
      const std::string name = Digest::Of(toolkit).Short() + kind;
      if (const auto memo = TryReadFile(store() + "/memo/" + name))
        ReplaceFile(JoinPath(SharedMemo(), name), *memo, Durability::kCache);
    }
  }
}

void Daemon::Kill(int signal) { std::exchange(process_, nullptr)->Signal(signal); }

void Daemon::Pause() const {
  kill(pid(), SIGSTOP);
  waitpid(pid(), nullptr, WUNTRACED);
}

void Daemon::Resume() const { kill(pid(), SIGCONT); }

void Daemon::Use() const { setenv("ARCHD_SERVER", address().c_str(), 1); }

std::string Daemon::tcp_address() const {
  const std::string addresses = started_["listen"];
  return addresses.substr(addresses.rfind(' ') + 1);
}

Json Daemon::Stats() const {
  const Output output = Ctl({"stats", "--json"}, {"ARCHD_SERVER=" + address(), "ARCHD_CONFIG",
                                                  "ARCHD_CACHE_DIR=" + folder_ + "/cache"});
  if (output.status != 0) Fail(Code::kInternal, "{}", output.err);
  return output.json();
}

void Daemon::Settle() const {
  const auto idle = [&] {
    const Json stats = Stats();
    std::this_thread::sleep_for(Millis(stats["precompiling"] == 0 ? 0 : 100));
    return stats["running"] == 0 && stats["precompiling"] == 0;
  };
  if (!Eventually(idle, Seconds(300))) Fail(Code::kInternal, "the daemon stays busy");
}

std::string Daemon::Token(const std::string& name, const std::string& role,
                          const Strings& flags) const {
  Strings arguments = {"token", "create", name, "--role", role};
  Append(arguments, flags);
  const Output output = Ctl(arguments, {"ARCHD_SERVER=" + address(), "ARCHD_CONFIG"});
  if (output.status != 0) Fail(Code::kInternal, "{}", output.err);
  const std::string path = Format("{}/{}.toml", folder_, name);
  WriteFile(path, output.out);
  return "ARCHD_CONFIG=" + path;
}

}  // namespace archd::impl::test
