#include "server/toolkit/toolkit.h"

#include <future>

#include "common/base/attempt.h"
#include "common/base/process.h"
#include "common/model/record.h"
#include "server/worker/sandbox.h"

namespace archd::impl {
namespace {

void CheckSecrets(const ToolkitLayout& layout, const Strings& secrets) {
  for (const Strings& folders :
       {layout.header_folders, layout.program_folders, Sandbox::SystemPaths()}) {
    for (const std::string& folder : folders) {
      const std::string real = RealPath(folder);
      for (const std::string& secret : secrets) {
        if (real.empty() || !IsWithin(RealPath(secret), real)) continue;
        Fail(Code::kUnsupported, "compiles could read {}, since it lies in {}; move it", secret,
             folder);
      }
    }
  }
}

std::string AskNvcc(const std::string& nvcc, const char* option) {
  return OutputOf({{nvcc, option}, Strings{"PATH=/usr/bin:/bin"}});
}

// Under nvcc, the toolkit's headers bring these in; under NVRTC they do not.
std::string CommonIncludes() {
  std::string text;
  for (const std::string_view header :
       Split("assert.h ctype.h errno.h float.h inttypes.h limits.h locale.h math.h stdarg.h "
             "stddef.h stdint.h stdio.h stdlib.h string.h time.h wchar.h version cuda.h",
             " ")) {
    text += Format("#if __has_include(<{0}>)\n#include <{0}>\n#endif\n", header);
  }
  return text;
}

}  // namespace

Toolkit::Toolkit(const ToolkitSource& source, const ToolkitSettings& settings) : source_(source) {
  try {
    const ToolkitFiles files = FindToolkitFiles(source);
    CheckSecrets(files.layout, settings.secret_paths);
    const std::string memo = JoinPath(settings.memo_folder, Digest::Of(source.folder).Short());
    identity_.emplace(files, memo + ".digests");
    layout_ = files.layout;
    has_assembler_ = !files.layout.ptxas.empty();
    const auto ptxas = std::ranges::find(identity_->parts(), "ptxas", &ToolkitPart::role);
    workers_ = std::make_unique<Workers>(
        WorkerSetup{files.layout, settings.limits, settings.sandboxed, settings.scratch_folder},
        has_assembler_ ? ptxas->digest : Digest());

    // The trial compile takes half a second, so a toolkit that passed it is not tried again.
    if (const auto stored = Unseal(TryReadFile(memo + ".probe").value_or(""), digest())) {
      auto probed = Decode<ToolkitProbe>(*stored);
      info_ = std::move(probed.info);
      nvcc_macros_.insert(probed.nvcc_macros.begin(), probed.nvcc_macros.end());
      default_standard_ = std::move(probed.default_standard);
    } else {
      Probe(files, settings.scratch_folder);
      const ToolkitProbe probed{
          info_, {nvcc_macros_.begin(), nvcc_macros_.end()}, default_standard_};
      if (info_.problem.empty())
        ReplaceCacheFile(memo + ".probe", SealRecord(digest(), 0, Encode(probed), Packing::kPlain));
    }
    info_.parts = identity_->parts();
    info_.host_compiler = files.layout.host_compiler;
  } catch (const Error& error) {
    info_.compilers.clear();
    info_.problem = error.what();
  }
  info_.folder = source.folder;
  info_.found_by = source.found_by;
}

void Toolkit::Probe(const ToolkitFiles& files, const std::string& scratch_folder) {
  const ToolkitLayout& layout = files.layout;
  const WorkerHello hello = workers_->Hello();
  info_.version = hello.nvrtc_version;
  info_.architectures = hello.nvrtc_architectures;
  if (!layout.nvrtc.empty()) info_.compilers.emplace_back(CompilerName(Compiler::kNvrtc));
  try {
    if (!layout.nvcc.empty()) ProbeNvcc(files, scratch_folder);
    info_.problem = files.nvcc_problem;
  } catch (const Error& error) {
    if (!usable()) throw;
    info_.problem = error.what();
  }
  if (info_.version < CudaVersion{12, 0}) {
    Fail(Code::kUnsupported, "this is CUDA {}; archd needs 12.0 or newer",
         info_.version.ToString());
  }
  if (!layout.nvjitlink.empty()) info_.compilers.emplace_back(CompilerName(Compiler::kNvJitLink));
  std::sort(info_.architectures.begin(), info_.architectures.end());
}

void Toolkit::ProbeNvcc(const ToolkitFiles& files, const std::string& scratch_folder) {
  static std::atomic<int> probes = 0;
  const ToolkitLayout& layout = files.layout;
  const std::string banner = AskNvcc(layout.nvcc, "--version");
  const auto words = Split(
      std::string_view(banner).substr(std::min(banner.find("release "), banner.size())), " ,");
  const CudaVersion version = CudaVersion::Parse(words.size() > 1 ? words[1] : banner);
  if (info_.version && info_.version != version) {
    Fail(Code::kUnsupported, "its nvcc is {} but its NVRTC is {}; reinstall it", version.ToString(),
         info_.version.ToString());
  }
  info_.version = version;
  if (info_.architectures.empty()) {
    for (const Target& target : Target::ParseList(AskNvcc(layout.nvcc, "--list-gpu-code"))) {
      info_.architectures.push_back(target.sm);
    }
  }
  std::string problem = files.nvcc_problem;
  if (problem.empty()) {
    const Target target{info_.architectures.at(0)};
    const auto run = [&](WorkerJob::Step step, std::string text) {
      const WorkerJob job{.step = step,
                          .folder = Format("{}/probe-{}", scratch_folder, ++probes),
                          .main = "probe.cu",
                          .text = std::move(text),
                          .target = target,
                          .frontend = target};
      MakeFolders(job.folder + "/tmp");
      WorkerReport report = workers_->Run(job);
      RemoveTree(job.folder);
      return report;
    };
    auto listing =
        std::async(std::launch::async, run, WorkerJob::Step::kListMacros, CommonIncludes());
    const WorkerReport trial =
        run(WorkerJob::Step::kNvcc, "#include <cmath>\n__global__ void k() {}");
    const WorkerReport listed = listing.get();
    if (trial.failure || listed.failure)
      problem = FirstError(trial.failure ? trial.failure : listed.failure);
    TakeMacros(listed.macros);
  }
  if (!problem.empty()) {
    Fail(Code::kUnsupported,
         "nvcc {} does not work with the host compiler {} ({}). Install a g++ that it supports, "
         "and start archd with --host-compiler TOOLKIT_FOLDER=PATH",
         version.ToString(), layout.host_compiler, problem);
  }
  info_.compilers.emplace_back(CompilerName(Compiler::kNvcc));
}

void Toolkit::TakeMacros(std::string_view definitions) {
  for (std::string_view line : Split(definitions, "\n")) {
    if (!Consume(line, "#define ")) continue;
    const std::string_view name = ConsumeWhile(line, IsIdentifierChar);
    nvcc_macros_.emplace(name);
    // The value starts with the standard's year.
    if (name == "__cplusplus" && Consume(line, " 20") && !line.starts_with("17"))
      default_standard_ = Format("c++{}", line.substr(0, 2));
  }
}

bool Toolkit::Has(Compiler compiler) const {
  return std::count(info_.compilers.begin(), info_.compilers.end(), CompilerName(compiler)) != 0;
}

bool Toolkit::Supports(const Target& target) const {
  // The compilers' own lists leave out the "a" and "f" targets.
  return std::binary_search(info_.architectures.begin(), info_.architectures.end(), target.sm) &&
         info_.version >= FirstToolkit(target);
}

// A wrapper may choose its compiler by something other than its own text.
bool Toolkit::HasSameLayout() const {
  return Attempt("find the toolkit again", [this] {
           return Encode(FindToolkitFiles(source_).layout);
         }).value_or("") == Encode(layout_);
}

bool Toolkit::Unchanged(Scrutiny scrutiny) const {
  if ((scrutiny == Scrutiny::kEverything && (!usable() || !HasSameLayout())) ||
      (identity_ && !identity_->Unchanged(scrutiny)))
    outdated_ = true;
  return !outdated_;
}

}  // namespace archd::impl
