#include "server/compile/builder.h"

#include "common/base/log.h"

namespace archd::impl {
namespace {

// The header that a log says could not be opened, in NVRTC's, gcc's or clang's words.
std::string MissingHeader(std::string_view log) {
  for (const auto& [before, after] :
       {std::pair("open source file \"", "\""), std::pair("fatal error: '", "' file not found"),
        std::pair("fatal error: ", ": No such file")}) {
    const size_t start = log.find(before);
    if (start == std::string_view::npos) continue;
    const std::string_view line =
        log.substr(start, log.find('\n', start) - start).substr(std::strlen(before));
    if (Contains(line, after)) return std::string(line.substr(0, line.find(after)));
  }
  return {};
}

// NVRTC passes over these with a warning, and would compile other code than nvcc.
bool IgnoredMacroStack(std::string_view log) {
  return Contains(log, "unrecognized #pragma") &&
         (Contains(log, "push_macro") || Contains(log, "pop_macro"));
}

class Attempts {
 public:
  Attempts(const Task& task, const JobFolder& folder, PrecompiledHeaders& headers, Built& built)
      : task_(task), folder_(folder), headers_(headers), built_(built) {}

  Report Link() {
    built_.result.compiler = Compiler::kNvJitLink;
    return Run(task_.PlainJob(folder_, Job::Step::kLink, ""));
  }

  Report Assemble() {
    built_.result.compiler = Compiler::kPtxas;
    return Run(task_.PlainJob(folder_, Job::Step::kAssemble, task_.read(task_.action.main)));
  }

  Report Compile(Compiler forced) {
    const std::string text = task_.read(task_.action.main);
    if (text.find('\0') != std::string::npos)
      Fail(Code::kInvalid, "{} holds a NUL byte", task_.action.name);
    const bool may_use_nvcc = forced != Compiler::kNvrtc && task_.toolkit->Has(Compiler::kNvcc);
    if (forced != Compiler::kNvcc && task_.toolkit->Has(Compiler::kNvrtc)) {
      built_.result.compiler = Compiler::kNvrtc;
      Report report = CompileWithNvrtc(text);
      // Only a diagnostic is a reason to try nvcc; what killed one compiler would kill the next.
      const bool rejected =
          report.failure.code == Code::kCompile || IgnoredMacroStack(report.result.log);
      if (!rejected || !may_use_nvcc) return report;
    }
    built_.result.compiler = Compiler::kNvcc;
    built_.used_precompiled = built_.rehearsed = false;
    return Run(task_.PlainJob(folder_, Job::Step::kNvcc, text));
  }

  // What NVRTC missed counts even if nvcc made the image: with that file, NVRTC might have.
  Strings TakeAbsent() { return std::move(absent_); }

 private:
  Report CompileWithNvrtc(const std::string& text) {
    const Job plain = task_.PlainJob(folder_, Job::Step::kNvrtc, text);
    PrecompiledHeaders::Visit visit(headers_, task_, text);
    auto choice = visit.Find();
    for (; choice.header; choice = visit.Find()) {
      const PrecompiledHeader& header = *choice.header;
      Job job = plain;
      choice.prefix->MakeUser(job, folder_, header.deferred);
      job.precompiled = header.path;
      const auto start = Clock::now();
      Report report = Run(job);
      if (report.killed || report.failure.code == Code::kLimit) return report;
      // Whatever else went wrong, the plain compile has the last word.
      if (report.failure) {
        Log(Level::kDebug, "compiling plainly",
            {{"reason", report.failure.message + "\n" + report.failure.log.substr(0, 2000)}});
        if (report.failure.code != Code::kCompile) visit.Discard(choice);
        break;
      }
      const bool rehearsed = choice.prefix->kind == Prefix::Kind::kRehearsal;
      if (ShowsPrefix(report.result.log) || header.WasReadAgain(folder_, report.lookups) ||
          (rehearsed && !report.rehearsable)) {
        visit.Refuse(choice);
        continue;
      }
      Append(absent_, folder_.Classify(header.lookups).absent);
      report.result.log.insert(0, header.log);
      built_.used_precompiled = true;
      built_.rehearsed = rehearsed;
      visit.Succeeded(choice, report.rehearsable, Millis(MillisSince(start)));
      return report;
    }
    const auto start = Clock::now();
    Report report = Run(plain);
    if (report.failure) return report;
    if (choice.header) visit.Refuse(choice);
    visit.Succeeded({}, report.rehearsable, Millis(MillisSince(start)));
    return report;
  }

  Report Run(const Job& job) {
    Report report = task_.toolkit->workers().Run(job);
    Append(absent_, folder_.Classify(report.lookups).absent);
    built_.peak_bytes = std::max(built_.peak_bytes, report.peak_bytes);
    return report;
  }

  const Task& task_;
  const JobFolder& folder_;
  PrecompiledHeaders& headers_;
  Built& built_;
  Strings absent_;
};

}  // namespace

Built Build(const Task& task, const std::string& scratch_folder, PrecompiledHeaders& headers) {
  const Recipe recipe = MakeRecipe(task.action.options, task.action.compiler);
  Built built{.folder = std::make_shared<JobFolder>(scratch_folder, *task.files, task.read)};
  Attempts attempts(task, *built.folder, headers, built);
  Report report = task.action.kind == Action::Kind::kLink       ? attempts.Link()
                  : task.action.kind == Action::Kind::kAssemble ? attempts.Assemble()
                                                                : attempts.Compile(recipe.forced);
  if (!task.toolkit->Unchanged(Scrutiny::kBinaries))
    Fail(Code::kUnavailable, "the toolkit changed during the compile");

  const ToolkitInfo& toolkit = task.toolkit->info();
  const Compiler compiler = built.result.compiler;
  Result& result = built.result = std::move(report.result);
  result.compiler = compiler;
  result.target = task.variant.target;
  result.toolkit = toolkit.version;
  result.toolkit_parts = toolkit.parts;
  result.oldest_driver = std::max(result.oldest_driver, CudaVersion{toolkit.version.major, 0});
  result.log = recipe.quiet ? "" : JobFolder::CleanLog(result.log);
  result.absent = GroupAbsent(attempts.TakeAbsent());
  built.killed = report.killed;
  Failure& failure = built.failure = std::move(report.failure);
  failure.log = JobFolder::CleanLog(failure.log);
  failure.missing_header = MissingHeader(failure.log);
  if (failure.code == Code::kCompile && !failure.log.empty()) {
    failure.message = Format("{} {} rejected it for {}", CompilerName(compiler),
                             toolkit.version.ToString(), task.variant.target.ToString());
    if (recipe.forced == Compiler::kAuto && compiler == Compiler::kNvrtc) {
      failure.message += "; nvcc was not tried, since " +
                         (toolkit.problem.empty() ? "that toolkit has none" : toolkit.problem);
    }
  }
  return built;
}

}  // namespace archd::impl
