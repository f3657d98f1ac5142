#include "server/compile/builder.h"

#include "common/base/log.h"
#include "common/model/scan.h"
#include "server/compile/differences.h"

namespace archd::impl {
namespace {

constexpr size_t kMaxExperiences = 65536;

// The header that a log says could not be opened, in NVRTC's, gcc's or clang's words.
std::string MissingHeader(std::string_view log) {
  for (const auto& [before, after] :
       {std::pair("open source file \"", "\""), std::pair("fatal error: '", "' file not found"),
        std::pair("fatal error: ", ": No such file")}) {
    const size_t start = log.find(before);
    if (start == std::string_view::npos) continue;
    const std::string_view line =
        log.substr(start, log.find('\n', start) - start).substr(std::strlen(before));
    if (line.contains(after)) return std::string(line.substr(0, line.find(after)));
  }
  return {};
}

// Equal for the sources that include the same headers.
Digest HeadersKey(const Task& task, std::string_view text) {
  KeyBuilder key("headers");
  key.Add("namespace", task.name_space)
      .Add("toolkit", task.toolkit->digest())
      .Add("files", task.file_set);
  for (const Include& include : ScanIncludes(text)) key.Add("include", include.name);
  return key.Finish();
}

}  // namespace

// The runs of compilers that one task takes.
class Builder::Attempts {
 public:
  Attempts(Builder& builder, Task& task, Built& built)
      : builder_(builder), task_(task), folder_(*built.folder), built_(built) {}

  WorkerReport Link() {
    compiler_ = Compiler::kNvJitLink;
    return Run(task_.PlainJob(folder_, WorkerJob::Step::kLink, ""));
  }

  WorkerReport Assemble() {
    compiler_ = Compiler::kPtxas;
    return Run(task_.PlainJob(folder_, WorkerJob::Step::kAssemble, task_.read(task_.action.main)));
  }

  WorkerReport Compile(const Recipe& recipe, Compiler compiler) {
    text_ = task_.read(task_.action.main);
    if (text_.contains('\0')) Fail(Code::kInvalid, "{} holds a NUL byte", task_.action.name);
    own_ = OwnVocabulary(task_, text_);
    headers_key_ = HeadersKey(task_, text_);
    task_.fast_paths &= ~builder_.LookUp(headers_key_).distrusted;
    task_.keep_ptx &= !ReadsClock(own_);
    // These have the values of the compile that made the header.
    if (ReadsClock(own_) || own_.CanSpell("__BASE_FILE__"))
      task_.fast_paths.reset(kPrecompiledHeaders);
    stands_in_for_nvcc_ = recipe.forced == Compiler::kAuto && !recipe.prefers_nvrtc;

    if (compiler == Compiler::kNvrtc) return WithNvrtc();
    if (compiler == Compiler::kNvcc || !task_.toolkit->Has(Compiler::kNvrtc)) return WithNvcc();
    if (task_.toolkit->Has(Compiler::kNvcc)) return WithEither();
    if (UsesMacroStack(own_)) {
      Fail(Code::kUnsupported,
           "NVRTC ignores #pragma push_macro and pop_macro, and the daemon's toolkit has no "
           "working nvcc");
    }
    return WithNvrtc();
  }

  Compiler compiler() const { return compiler_; }
  // If both compilers rejected the source, NVRTC's words.
  const std::string& nvrtc_log() const { return nvrtc_log_; }
  // What one compiler missed counts even if the other made the image: with that file, it might
  // have.
  Strings TakeAbsent() { return std::move(absent_); }

 private:
  // Only a diagnostic is a reason to try the other compiler; what killed one would kill the next.
  static bool Rejected(const WorkerReport& report) { return report.failure.code == Code::kCompile; }

  WorkerReport WithEither() {
    std::string reason;
    if (stands_in_for_nvcc_ || UsesMacroStack(own_)) reason = PossibleDifference(task_, own_);
    for (const bool whole_source : {false, true}) {
      if (reason.empty()) reason = builder_.LookUp(RejectionKey(whole_source)).nvrtc_error;
    }
    return reason.empty() ? NvrtcFirst() : NvccFirst(reason);
  }

  WorkerReport NvrtcFirst() {
    WorkerReport first = WithNvrtc();
    if (!Rejected(first)) return first;
    WorkerReport report = WithNvcc();
    if (Rejected(report)) nvrtc_log_ = first.failure.log;
    if (report.failure) return report;
    const std::string error = JobFolder::CleanLog(FirstError(first.failure));
    report.result.why_not_nvrtc = "NVRTC rejects it: " + error;
    // An error in the main file says nothing about other sources with these headers.
    const bool whole_source =
        error.starts_with(Format("{}0/{}(", kRootPrefix, task_.action.name)) ||
        ScanIncludes(text_).empty();
    builder_.Learn(RejectionKey(whole_source), [&](Experience& experience) {
      experience.nvrtc_error = "NVRTC rejected an earlier source with these headers: " + error;
    });
    return report;
  }

  WorkerReport NvccFirst(const std::string& reason) {
    WorkerReport first = WithNvcc();
    first.result.why_not_nvrtc = reason;
    if (!Rejected(first) || UsesMacroStack(own_)) return first;
    WorkerReport report = WithNvrtc();
    if (!Rejected(report)) return report;
    compiler_ = Compiler::kNvcc;
    nvrtc_log_ = report.failure.log;
    return first;
  }

  Digest RejectionKey(bool whole_source) const {
    KeyBuilder key("rejection");
    key.Add("headers", headers_key_)
        .Add("text", whole_source ? task_.action.main : Digest())
        .Add("target", task_.variant.frontend.Number());
    for (const std::string& option : task_.action.options) {
      if (!option.starts_with(kDefineOption)) key.Add("option", option);
    }
    return key.Finish();
  }

  WorkerJob NewJob(const Task& task, WorkerJob::Step step) const {
    WorkerJob job = task.PlainJob(folder_, step, text_);
    job.prune = task.fast_paths[kPruning];
    if (job.prune) job.own_words.assign(own_.words().begin(), own_.words().end());
    return job;
  }

  WorkerReport WithNvcc() {
    compiler_ = Compiler::kNvcc;
    built_.taken.reset();
    return Run(NewJob(task_, WorkerJob::Step::kNvcc));
  }

  WorkerReport WithNvrtc() {
    compiler_ = Compiler::kNvrtc;
    Task task = task_;
    // nvcc takes its default from the host compiler.
    const std::string& standard = task.toolkit->default_standard();
    const auto names_one = [](const std::string& option) { return option.starts_with("--std="); };
    if (stands_in_for_nvcc_ && !standard.empty() &&
        std::ranges::none_of(task.action.options, names_one))
      task.action.options.push_back("--std=" + standard);

    const WorkerJob plain = NewJob(task, WorkerJob::Step::kNvrtc);
    PchSession session(builder_.headers_, task, text_);
    bool broke_the_compiler = false;
    auto choice = session.Find();
    for (; choice.header; choice = session.Find()) {
      const PrecompiledHeader& header = *choice.header;
      WorkerJob job = plain;
      choice.prefix->MakeUser(job, header.late_bound);
      job.precompiled = header.path;
      WorkerReport report = Run(job);
      // Whatever went wrong, the plain compile has the last word.
      if (report.failure) {
        Log(Level::kDebug, "compiling plainly",
            {{"reason", report.failure.message + "\n" + report.failure.log.substr(0, 2000)}});
        if (!Rejected(report)) session.Discard(choice);
        broke_the_compiler = !Rejected(report) && report.failure.code != Code::kUnavailable;
        break;
      }
      if (ShowsPrefix(report.result.log) || header.WasReadAgain(folder_, report.lookups)) {
        session.Refuse(choice);
        continue;
      }
      Append(absent_, folder_.Classify(header.lookups).absent);
      report.result.log = header.WholeLog(report.result.log);
      built_.taken.set(kPrecompiledHeaders).set(kLateMacros, !header.late_bound.empty());
      session.Succeeded(choice, {});
      return report;
    }
    const auto start = Clock::now();
    WorkerReport report = Run(plain);
    if (report.failure) return report;
    if (broke_the_compiler) {
      builder_.Learn(headers_key_, [](Experience& experience) {
        experience.distrusted.set(kPrecompiledHeaders);
      });
      return report;
    }
    if (choice.header) session.Refuse(choice);
    session.Succeeded({}, Millis(MillisSince(start)));
    return report;
  }

  WorkerReport Run(const WorkerJob& job) {
    WorkerReport report = task_.toolkit->workers().Run(job, task_.stop, task_.actions.get());
    Append(absent_, folder_.Classify(report.lookups).absent);
    built_.peak_bytes = std::max(built_.peak_bytes, report.peak_bytes);
    return report;
  }

  Builder& builder_;
  Task& task_;
  const JobFolder& folder_;
  Built& built_;
  std::string text_;
  Vocabulary own_;
  Digest headers_key_;
  bool stands_in_for_nvcc_ = false;
  Compiler compiler_ = Compiler::kAuto;
  std::string nvrtc_log_;
  Strings absent_;
};

Built Builder::Build(Task task) {
  task.fast_paths = enabled_;
  return Run(std::move(task), Compiler::kAuto);
}

Built Builder::BuildPlainly(Task task, Compiler compiler) {
  task.fast_paths.reset();
  task.actions = nullptr;
  return Run(std::move(task), compiler);
}

Built Builder::Run(Task task, Compiler compiler) {
  const Recipe recipe = MakeRecipe(task.action.options, task.action.compiler);
  if (compiler == Compiler::kAuto) compiler = recipe.forced;
  Built built{.folder = std::make_shared<JobFolder>(scratch_folder_, *task.files, task.read)};
  Attempts attempts(*this, task, built);
  WorkerReport report = task.action.kind == Action::Kind::kLink ? attempts.Link()
                        : task.action.kind == Action::Kind::kAssemble
                            ? attempts.Assemble()
                            : attempts.Compile(recipe, compiler);
  if (!task.toolkit->Unchanged(Scrutiny::kBinaries))
    Fail(Code::kUnavailable, "the toolkit changed during the compile");

  const ToolkitInfo& toolkit = task.toolkit->info();
  Result& result = built.result = std::move(report.result);
  result.compiler = attempts.compiler();
  result.target = task.variant.target;
  result.toolkit = toolkit.version;
  result.toolkit_parts = toolkit.parts;
  result.oldest_driver = std::max(result.oldest_driver, CudaVersion{toolkit.version.major, 0});
  result.log = recipe.quiet ? "" : JobFolder::CleanLog(result.log);
  result.absent = GroupAbsent(attempts.TakeAbsent());
  built.killed = report.killed;
  built.taken.set(kPruning, report.pruned);
  built.ptx = std::move(report.ptx);
  Failure& failure = built.failure = std::move(report.failure);
  failure.missing_header = MissingHeader(JobFolder::CleanLog(failure.log));
  if (failure.code == Code::kCompile && !failure.log.empty()) {
    failure.message = Format("{} {} rejected it for {}", CompilerName(result.compiler),
                             toolkit.version.ToString(), task.variant.target.ToString());
    if (recipe.forced == Compiler::kAuto && !task.toolkit->Has(Compiler::kNvcc) &&
        result.compiler == Compiler::kNvrtc) {
      failure.message += "; nvcc was not tried, since " +
                         (toolkit.problem.empty() ? "that toolkit has none" : toolkit.problem);
    }
    if (!attempts.nvrtc_log().empty())
      failure.log += "\nNVRTC rejected it too:\n" + attempts.nvrtc_log();
  }
  failure.log = JobFolder::CleanLog(failure.log);
  return built;
}

void Builder::Distrust(const Task& task, FastPaths paths) {
  Learn(HeadersKey(task, task.read(task.action.main)),
        [&](Experience& experience) { experience.distrusted |= paths; });
  // Sources with further headers may share the faulty precompiled header.
  if (paths[kPrecompiledHeaders]) headers_.Clear(task.name_space);
}

Builder::Experience Builder::LookUp(const Digest& key) const {
  const std::lock_guard lock(mutex_);
  const auto found = experience_.find(key);
  return found == experience_.end() ? Experience() : found->second;
}

void Builder::Learn(const Digest& key, const std::function<void(Experience&)>& change) {
  const std::lock_guard lock(mutex_);
  if (experience_.size() >= kMaxExperiences) {
    std::erase_if(experience_, [](const auto& entry) { return entry.second.distrusted.none(); });
    if (experience_.size() >= kMaxExperiences / 2) experience_.clear();
  }
  change(experience_[key]);
}

}  // namespace archd::impl
