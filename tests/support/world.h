// A temporary folder and environment in which archd's real programs run.
#pragma once

#include <csignal>
#include <nlohmann/json.hpp>

#include "common/base/process.h"
#include "tests/support/eventually.h"

namespace archd::impl::test {

using Json = nlohmann::json;

std::string Program(std::string_view name);  // "bin/archd", in the build tree.
std::string SourcePath(std::string_view path);
std::string KernelPath(std::string_view name);  // "saxpy", among the benchmark's.
std::string DepsPath(std::string_view path);
std::string CudaPath(std::string_view path = "");
// A number from the environment, with which the long runs scale a test up.
uint64_t Scale(const char* variable, uint64_t usual);

struct Output {
  int status = 0;  // The exit status, or 128 and the signal.
  std::string out;
  std::string err;
  uint64_t peak_bytes = 0;

  Json json() const { return Json::parse(out); }
};
std::ostream& operator<<(std::ostream& stream, const Output& output);

// A running program, killed if nobody waits for it.
class Process {
 public:
  // `environment` adds "NAME=VALUE" to this process's, or removes "NAME".
  explicit Process(Strings arguments, const Strings& environment = {});
  Process(const Process&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }
  std::string err() const;
  Output Wait();
  Output Signal(int signal);

 private:
  Fd out_;
  Fd err_;
  pid_t pid_;
};

inline Output Execute(Strings arguments, const Strings& environment = {}) {
  return Process(std::move(arguments), environment).Wait();
}
Output Ctl(Strings arguments, const Strings& environment = {});

std::vector<pid_t> ChildrenOf(pid_t parent);

// Makes a folder the working folder, and points every variable that archd reads into it. On
// leaving, stops the private daemon and agent that were started there.
class World {
 public:
  World();
  World(const World&) = delete;
  ~World();

  std::string Path(std::string_view name) const { return JoinPath(folder_, name); }
  // Creates the folders on the way.
  std::string Write(const std::string& name, std::string_view text) const;
  // Forgets the local cache, like a node that has just joined.
  void NewNode();

 private:
  std::string folder_;
  std::string previous_folder_;
  Strings previous_environment_;
  int nodes_ = 0;
};

// archd, listening on a socket in `folder`.
class Daemon {
 public:
  explicit Daemon(std::string folder, Strings flags = {}, Strings environment = {},
                  Strings wrapper = {});
  ~Daemon() { Stop(); }

  void Start();
  void Stop();
  // As a daemon on an overloaded host, it then accepts connections and answers nothing.
  void Pause() const;
  void Resume() const;
  void Kill(int signal = SIGKILL);

  // Makes it the daemon of this process and its children.
  void Use() const;
  std::string address() const { return "unix:" + folder_ + "/socket"; }
  std::string store() const { return folder_ + "/store"; }
  std::string log() const { return process_->err(); }
  pid_t pid() const { return process_->pid(); }
  // The line that it logged when it started.
  const Json& started() const { return started_; }
  std::string tcp_address() const;

  Json Stats() const;
  uint64_t Count(const char* counter) const { return Stats()[counter]; }
  // Until no compile runs and no precompiled header is being made.
  void Settle() const;
  // Writes a client's file with a new token, and returns "ARCHD_CONFIG=" and its path.
  std::string Token(const std::string& name, const std::string& role,
                    const Strings& flags = {}) const;

 private:
  std::string folder_;
  Strings command_;
  Strings environment_;
  std::unique_ptr<Process> process_;
  Json started_;
};

}  // namespace archd::impl::test
