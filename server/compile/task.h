// One planned action, with all that is needed to carry it out.
#pragma once

#include "common/model/recipe.h"
#include "server/compile/fast_paths.h"
#include "server/compile/job_folder.h"
#include "server/toolkit/toolkit.h"

namespace archd::impl {

struct Task {
  std::string name_space;
  std::shared_ptr<const Toolkit> toolkit;
  Variant variant;
  Action action;
  std::shared_ptr<const FileSet> files;
  Digest file_set;  // Of `files`.
  BlobReader read;
  std::shared_ptr<ActionCache> actions;  // For its ptxas; may be null.
  FastPaths fast_paths;                  // Those that it may take.
  bool keep_ptx = false;                 // For an audit.
  std::stop_token stop;                  // Ends its compilers.

  // The job that compiles the main file, `text`, with no shortcut.
  WorkerJob PlainJob(const JobFolder& folder, WorkerJob::Step step, std::string text) const {
    WorkerJob job = folder.NewJob(action.name);
    job.step = step;
    job.text = std::move(text);
    job.options = action.options;
    job.expressions = action.expressions;
    job.target = variant.target;
    job.frontend = variant.frontend;
    job.keep_ptx = keep_ptx;
    return job;
  }
};

}  // namespace archd::impl
