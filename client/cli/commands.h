// archctl's commands. Each returns the exit status, or throws.
#pragma once

#include "client/core/config.h"
#include "client/core/request.h"
#include "common/model/protocol.h"

namespace archd::impl {

enum ExitStatus { kDone = 0, kAnswerIsNo = 1, kWrongUsage = 2, kDaemonTrouble = 3 };
ExitStatus ExitStatusOf(Code code);

// The flags that describe a request.
struct SourceFlags {
  Strings architectures;
  std::string driver;
  Strings include_folders;
  Strings macros;
  Strings kernels;
  std::string compiler;
  std::string toolkit;
  std::string needs;
  std::string virtual_arch;
  Strings options;

  // Without a file or a target.
  Request ToRequest() const;
  std::vector<Target> Targets() const { return Target::ParseList(Join(architectures, ",")); }
};

struct BuildFlags {
  Strings files;
  SourceFlags source;
  std::string output;
  std::string block;
  std::string grid;
  std::string cluster;
  std::string shared;
  bool link = false;
  bool resources = false;
  bool json = false;
};
int Build(const BuildFlags& flags);

struct BundleFlags {
  Strings files;
  SourceFlags source;  // With `run`, its options are the command.
  std::string output;
  std::string depfile;
  bool link = false;
  bool sources = false;
  bool run = false;
};
int WriteBundle(const BundleFlags& flags);

int Explain(const std::string& file, const SourceFlags& flags, bool with_key);
int ShowDevices(const std::string& name, bool json);
int ShowStats(bool json, bool zero);
std::string DescribeToolkit(const ToolkitInfo& toolkit);
int ShowCache(bool clear, bool json);
int Stop();
int RunProgram(const Strings& command);
int WarmBinaries(const Strings& paths, const SourceFlags& flags);
int Warm(const SourceFlags& flags, const std::string& within);

struct TokenFlags {
  std::string name;
  std::string role;
  std::string name_space;
  std::string parent;
  std::string quota_bytes;
  uint32_t quota_jobs = 0;
  std::string expires;
  std::string address;
};
int CreateToken(const TokenFlags& flags);
int ListTokens(bool json);
int RevokeToken(const std::string& name);

struct PurgeFlags {
  std::string source;
  std::string toolkit;
  std::string name_space;
  std::string token;
};
int Purge(const PurgeFlags& flags);

struct DoctorFlags {
  Strings paths;
  Strings architectures;
  Strings gpus;
  std::string driver;
  bool json = false;
  bool all = false;
};
int Doctor(const DoctorFlags& flags);

}  // namespace archd::impl
