// Turns the traces of a compile into the files of a manifest.
#pragma once

#include <map>
#include <set>

#include "client/launcher/result/manifest.h"

namespace archd::impl::launcher {

// Every function throws Uncached if a hit could not stand for the compile.
class Inputs {
 public:
  // To be made before the first compiler starts. `is_own` tells the compile's temporary files
  // and outputs.
  explicit Inputs(std::function<bool(std::string_view)> is_own);

  void AddProgram(const std::string& path);
  void AddTrace(std::string_view trace, bool of_host_compiler);

  // A compiler that opens files in a way the tracer does not see must not be cached.
  void RequireTraced(std::string_view path) const;
  void RequireUnchanged() const;

  Strings Sources() const;
  std::vector<Manifest::Folder> Folders(const PathRemapper& remapper) const;

 private:
  struct File {
    FileStamp stamp;
    bool is_program = false;
  };
  void AddFile(std::string_view path, const File& file);

  std::function<bool(std::string_view)> is_own_;
  uint64_t start_ns_;
  std::map<std::string, File, std::less<>> files_;
  std::set<std::string> absent_;
  std::set<std::string> folders_;
  std::set<std::string, std::less<>> real_forms_;
};

}  // namespace archd::impl::launcher
