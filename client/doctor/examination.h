// Judges all the device code of some files, and sums it up for each host.
#pragma once

#include <map>
#include <set>

#include "client/doctor/systems.h"
#include "client/doctor/verdict.h"

namespace archd::impl {

// Fatbins of one file that fare alike on one host.
struct Finding {
  Runs runs = Runs::kNo;
  Cause cause = Cause::kNone;
  CudaVersion needed_driver;
  size_t fatbins = 0;
  std::set<EntryLabel> holds;  // What any of them holds.
  Strings kernels;             // Symbols. Unless everything was asked for, a sample.
  bool more_kernels = false;
  Strings members;  // Of an archive.
};

struct FileReport {
  std::string name;
  System system = System::kCMake;
  size_t fatbins = 0;
  std::map<EntryLabel, size_t> entries;
  std::vector<std::vector<Finding>> findings;  // For each host, worst first.

  // NVIDIA's libraries keep a fatbin for each GPU and choose among them, so there a fatbin for
  // another GPU is no failure while others run.
  bool Excuses(const Finding& finding, size_t host) const;
  Runs Overall(size_t host) const;
};

class Examination {
 public:
  Examination(std::vector<Host> hosts, bool all_kernels)
      : hosts_(std::move(hosts)), all_kernels_(all_kernels) {}

  // Members of one archive are summed up under its name, `file`. Throws kInvalid.
  void Add(const std::string& name, const std::string& file, const DeviceCode& code);

  const std::vector<Host>& hosts() const { return hosts_; }
  Runs Overall(size_t host) const;
  // Those with kernels.
  const std::vector<FileReport>& files() const { return files_; }

 private:
  void Judge(const std::string& name, const DeviceCode& code,
             const std::vector<const Fatbin*>& fatbins, FileReport& report) const;

  std::vector<Host> hosts_;
  bool all_kernels_;
  std::vector<FileReport> files_;
};

}  // namespace archd::impl
