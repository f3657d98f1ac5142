// A client's files laid out on disk for one compile.
#pragma once

#include "server/worker/job.h"

namespace archd::impl {

// Throws kUnavailable if the blob is gone.
using BlobReader = std::function<std::string(const Digest&)>;

// Root N becomes the folder archd-N, nested deep enough that ".." stays inside it. Paths are the
// same in every job, so that precompiled headers and output do not depend on the job's folder.
class JobFolder {
 public:
  // `files` must be valid, and outlive this. Throws kLimit, kInvalid or kInternal.
  JobFolder(const std::string& scratch_folder, const FileSet& files, const BlobReader& read);
  JobFolder(const JobFolder&) = delete;
  ~JobFolder();

  // The roots' folders for these files, relative to any job's folder.
  static Strings Roots(const FileSet& files);

  // A job with the folder, the include folders and the inputs filled in.
  WorkerJob NewJob(std::string_view main_name) const;
  const std::string& path() const { return path_; }

  struct Dependencies {
    Strings read;    // Logical and normal.
    Strings absent;  // Logical, as the compiler spelt them.
  };
  // Throws kCompile if the compiler read something in the job's folder that the client did not
  // send.
  Dependencies Classify(const std::vector<Lookup>& lookups) const;

  // `log` with each root called archd-N.
  static std::string CleanLog(std::string_view log);

 private:
  void Fill(const BlobReader& read);

  const FileSet& files_;
  const Strings roots_;
  const std::string path_;
  Strings inputs_;
};

}  // namespace archd::impl
