#include "server/worker/execute.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "common/action/executor.h"
#include "common/base/attempt.h"
#include "common/base/locations.h"
#include "common/image/fatbin.h"
#include "common/image/ptx.h"
#include "common/model/limits.h"
#include "server/worker/inspect.h"
#include "server/worker/lookups.h"
#include "server/worker/prune.h"

namespace archd::impl {
namespace {

constexpr rlim_t kMaxFileBytes = 2ULL << 30;

// Since Linux 6.12, a thread that wakes takes the core at once only from one with a longer time
// slice. SCHED_IDLE would yield too, but could starve on a busy host.
void YieldToHits(bool idle, int nice) {
  struct Attributes {  // The kernel's sched_attr.
    uint32_t size = sizeof(Attributes);
    uint32_t policy = 0;
    uint64_t flags = 0;
    int32_t nice = 0;
    uint32_t priority = 0;
    uint64_t slice_ns = 100'000'000;
    uint64_t deadline = 0;
    uint64_t period = 0;
  };
  const Attributes attributes{.policy = idle ? uint32_t{SCHED_IDLE} : SCHED_BATCH,
                              .nice = std::max(getpriority(PRIO_PROCESS, 0), nice)};
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

void Confine(const WorkerContext& context, const WorkerJob& job) {
  if (chdir(job.folder.c_str()) != 0) FailErrno(Code::kInternal, "cannot enter {}", job.folder);
  // When memory runs out the kernel should take a compile, not the daemon.
  WriteAll(Fd(open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC)).get(), "1000");
  YieldToHits(job.idle_priority, static_cast<int>(context.setup.limits.nice));
  const rlimit no_core{0, 0};
  const rlimit file_size{kMaxFileBytes, kMaxFileBytes};
  setrlimit(RLIMIT_CORE, &no_core);
  setrlimit(RLIMIT_FSIZE, &file_size);
  if (!context.sandbox) return;
  Strings readable = context.setup.layout.header_folders;
  Append(readable, context.setup.layout.program_folders);
  Append(readable, {InstallPrefix() + "/lib/archd", job.precompiled});
  context.sandbox->Enter(readable, job.folder);
}

// Prunes and assembles the PTX of `code`.
void FinishPtx(const Fd& daemon, const WorkerJob& job, const Recipe& recipe, Translation& code,
               WorkerReport& report) {
  const auto assemble = [&](const std::string& ptx) {
    if (!job.target.is_ptx()) code.cubin = Assemble(daemon, ptx, report.result.log);
  };
  std::optional<std::string> pruned;
  if (job.prune && !recipe.relocatable && !recipe.whole)
    pruned = PruneLibraryVariables(code.ptx, code.lowered, Vocabulary(job.own_words));
  if (!pruned) return assemble(code.ptx);
  const size_t log_size = report.result.log.size();
  report.pruned = Attempt("assemble pruned PTX", [&] { assemble(*pruned); }).has_value();
  if (report.pruned) {
    code.ptx = std::move(*pruned);
  } else {  // The plain PTX decides.
    report.result.log.resize(log_size);
    assemble(code.ptx);
  }
}

Translation Translate(const WorkerContext& context, const WorkerJob& job, const Recipe& recipe,
                      WorkerReport& report) {
  const ToolkitLayout& layout = context.setup.layout;
  // NVRTC assembles in half the time that ptxas needs to start. Only headers bring in what is
  // worth pruning, and debug information refers to every variable.
  const bool plain = !job.text.contains("include") && recipe.pre_includes.empty();
  const bool assemble = job.step == WorkerJob::Step::kNvrtc &&
                        job.frontend.As(Target::Kind::kCubin) == job.target && !recipe.lto &&
                        !recipe.tile_code &&
                        (plain || recipe.whole || recipe.debug || layout.ptxas.empty());
  const LookupTrace trace(layout, job);
  try {
    Translation code =
        job.step == WorkerJob::Step::kNvcc
            ? TranslateWithNvcc(layout, job, recipe, report.result.log)
            : context.nvrtc.value().Translate(job, recipe, assemble, report.result.log);
    trace.Finish(true, report);
    return code;
  } catch (const Error& error) {
    if (error.code() == Code::kCompile) trace.Finish(false, report);
    throw;
  }
}

// Without the option, the compilers pass over tile kernels and say nothing.
void NoteIgnoredTiles(const WorkerJob& job, const Recipe& recipe, WorkerReport& report) {
  const auto is_tile_header = [](const Lookup& lookup) {
    return lookup.found && NameOf(lookup.path) == "cuda_tile.h";
  };
  if (recipe.tile_code || std::ranges::contains(job.options, "--simt-only") ||
      !std::ranges::any_of(report.lookups, is_tile_header))
    return;
  constexpr std::string_view kAdvice =
      "the source includes cuda_tile.h, and its tile kernels are built only with -enable-tile";
  if (report.result.kernels.empty() && !recipe.relocatable) Fail(Code::kCompile, "{}", kAdvice);
  report.result.log +=
      Format("warning: {}; -simt-only leaves them out without this warning\n", kAdvice);
}

// gcc reads the variable. NVRTC does not, and gets the time from clock.cc.
void FixClock(const std::string& seconds) {
  setenv(kSourceDateVariable, seconds.c_str(), 1);
  setenv("TZ", "UTC0", 1);
  tzset();
}

ToolRun RunAction(const ToolAction& action) {
  // The sandbox allows no files in memory.
  LocalExecutor executor(
      [&] { return Fd(mkostemp((action.scratch + "/XXXXXX").data(), O_CLOEXEC)); });
  ToolRun run = executor.Run(action, {});
  for (std::string* text : {&run.messages.out, &run.messages.err})
    text->resize(std::min(text->size(), limits::kLogBytes));
  return run;
}

void Build(const WorkerContext& context, const Fd& daemon, const WorkerJob& job,
           WorkerReport& report) {
  const ToolkitLayout& layout = context.setup.layout;
  const Recipe recipe = MakeRecipe(job.options, Compiler::kAuto);
  Result& result = report.result;
  if (job.step == WorkerJob::Step::kListMacros) {
    report.macros = ListNvccMacros(layout, job, result.log);
    return;
  }
  if (!recipe.source_date_epoch.empty()) FixClock(recipe.source_date_epoch);
  Translation code;
  if (job.step == WorkerJob::Step::kLink) {
    code.cubin = Link(layout, job, recipe, result.log);
  } else if (job.step == WorkerJob::Step::kAssemble) {
    code.ptx = IsFatbin(job.text) ? Unpack(OnlyEntry(job.text)) : job.text;
    code.ptx.resize(strlen(code.ptx.c_str()));
    code.cubin = Assemble(daemon, code.ptx, result.log);
  } else {
    code = Translate(context, job, recipe, report);
  }
  if (job.step == WorkerJob::Step::kPrecompile) return;
  if (!code.tile_ir.empty()) AssembleTiles(layout, job.target, recipe, code, result.log);
  if (!code.ptx.empty() && code.cubin.empty()) FinishPtx(daemon, job, recipe, code, report);
  if (job.keep_ptx) report.ptx = code.ptx;
  Inspect(job, recipe, code, result);
  NoteIgnoredTiles(job, recipe, report);
  result.image = Pack(context.nvfatbin, code, job.target);
}

uint64_t PeakBytes() {
  rusage self{};
  rusage children{};
  getrusage(RUSAGE_SELF, &self);
  getrusage(RUSAGE_CHILDREN, &children);
  return static_cast<uint64_t>(self.ru_maxrss + children.ru_maxrss) * 1024;
}

}  // namespace

WorkerContext::WorkerContext(WorkerSetup worker_setup)
    : setup(std::move(worker_setup)), nvfatbin(setup.layout.nvfatbin, Code::kUnsupported) {
  if (!setup.layout.nvrtc.empty()) nvrtc.emplace(setup.layout, setup.folder);
  if (setup.sandboxed) sandbox.emplace();
}

WorkerReport Execute(const WorkerContext& context, const Fd& daemon, const WorkerJob& job) {
  WorkerReport report;
  try {
    Confine(context, job);
    if (job.step == WorkerJob::Step::kRunTool) {
      report.run = RunAction(job.tool);
    } else {
      Build(context, daemon, job, report);
    }
  } catch (const std::exception& error) {
    report.failure = Failure::From(error);
    report.killed = dynamic_cast<const ToolKilled*>(&error) != nullptr;
  }
  std::string& log = report.result.log;
  if (job.step == WorkerJob::Step::kNvcc) log = ReplaceAll(log, NvccMainFile(job), job.main);
  if (log.size() >= limits::kLogBytes) {
    log.resize(limits::kLogBytes);
    log += Format("\n[the log is cut at its limit of {}]\n", FormatSize(limits::kLogBytes));
  }
  if (report.failure) report.failure.log = std::move(log);
  report.peak_bytes = PeakBytes();
  return report;
}

}  // namespace archd::impl
