// Ends a crash loop that a damaged cache could cause: distributions build RocksDB with its
// assertions on, so what it cannot read may abort the daemon rather than give an error.
#pragma once

#include "common/base/files.h"

namespace archd::impl {

// One at a time in a process.
class CrashGuard {
 public:
  // Empties `cache_folder` if the last two runs both crashed inside the database within ten minutes
  // of their start, and the disk works. Being killed is not a crash.
  CrashGuard(const std::string& count_file, const std::string& cache_folder);
  CrashGuard(const CrashGuard&) = delete;
  ~CrashGuard();

  // While it lives, a crash of this thread is the database's. RocksDB's own threads need none.
  class Scope {
   public:
    Scope();
    Scope(const Scope&) = delete;
    ~Scope();
  };

 private:
  Fd file_;
};

}  // namespace archd::impl
