#include "client/launcher/stages/runner.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/launcher/call/uncached.h"
#include "client/launcher/result/inputs.h"
#include "client/launcher/stages/slots.h"
#include "common/base/locations.h"
#include "common/base/process.h"
#include "common/trace/tracer.h"

namespace archd::impl::launcher {
namespace {

using enum StageRun::State;

constexpr int kTraceFd = 3;
constexpr int kLibraryFd = 4;  // LD_PRELOAD cannot name a path with a space or colon.

class Runner {
 public:
  Runner(const NvccCall& call, StagePlan& plan, StageCache& cache,
         const std::function<bool(std::string_view)>& is_own)
      : call_(call),
        plan_(plan),
        cache_(cache),
        is_own_(is_own),
        slots_(call.arguments.threads),
        runs_(plan.stages.size()),
        keys_(plan.stages.size()),
        end_(plan.stages.size()) {
    const std::string library = Format("{}/lib/archd/{}", InstallPrefix(), kTracerLibrary);
    library_ = Fd(open(library.c_str(), O_RDONLY | O_CLOEXEC));
    if (!library_) throw Uncached("compiler cannot be traced", library);
  }
  Runner(const Runner&) = delete;
  ~Runner() { StopFrom(0); }

  std::vector<StageRun> Run(const HeldSignals& signals) {
    constexpr Millis kLookForCores(20);
    for (StartAll(); !children_.empty(); StartAll()) {
      signals.Wait(std::ranges::count(runs_, kReady, &StageRun::state) != 0 ? kLookForCores
                                                                            : Seconds(1));
      Collect();
    }
    runs_.resize(end_);
    return std::move(runs_);
  }

 private:
  struct Child {
    pid_t process = 0;
    Clock::time_point start = Clock::now();
    Fd out = MemoryFile();
    Fd err = MemoryFile();
    Fd trace = MemoryFile();
  };

  Strings WithTracer(Strings environment) const {
    SetVariable(environment, "LD_PRELOAD",
                Format("{} /proc/self/fd/{}", GetVariable(environment, "LD_PRELOAD"), kLibraryFd));
    SetVariable(environment, kTraceVariable, Format("/proc/self/fd/{}", kTraceFd));
    if (call_.base.holds_working_folder()) {
      SetVariable(environment, kHideFolderVariable, "1");
      SetVariable(environment, "PWD", kWorkingFolder);
    }
    return environment;
  }

  void StartAll() {
    for (size_t number = 0; number < end_; ++number) {
      Stage& stage = plan_.stages[number];
      StageRun& run = runs_[number];
      if (run.state == kWaiting &&
          std::ranges::all_of(stage.after, [&](size_t at) { return runs_[at].state == kDone; })) {
        run.state = kReady;
        Seed(stage);
        keys_[number] = cache_.KeyOf(stage);
        if (const auto* known = keys_[number] ? cache_.Restore(*keys_[number], stage) : nullptr)
          run = {kDone, 0, known->messages, "", known->millis, true};
      }
    }
    // Every device compile waits for the module id, so the stages that lead to it go first.
    for (const bool urgent : {true, false}) {
      for (size_t number = 0; number < end_; ++number) {
        if (runs_[number].state == kReady && (!urgent || LeadsToModuleId(number)) &&
            slots_.GrowTo(children_.size() + 1))
          Start(number);
      }
    }
    slots_.ShrinkTo(children_.size());
  }

  bool LeadsToModuleId(size_t number) const {
    return std::ranges::any_of(plan_.stages, [&](const Stage& stage) {
      return stage.kind == Stage::Kind::kSplit &&
             (&stage == &plan_.stages[number] || std::ranges::count(stage.after, number) != 0);
    });
  }

  // For a source that exports nothing, nvcc would make the module id from its process id.
  void Seed(Stage& stage) const {
    if (call_.arguments.seeded || std::ranges::count(stage.writes, plan_.module_id_file) == 0 ||
        std::pair(plan_.major_version, plan_.minor_version) < std::pair(12U, 9U))
      return;
    const Digest seed = KeyBuilder("seed")
                            .Add("identity", call_.Identity())
                            .Add("text", Digest::Of(ReadFile(stage.reads.at(0))))
                            .Finish();
    stage.words.insert(stage.words.begin() + 1,
                       {"--frandom-seed", std::to_string(seed.Number() >> 33)});
  }

  void Start(size_t number) {
    const Stage& stage = plan_.stages[number];
    Invocation call = stage.unwrapped.value_or(Invocation{stage.words, plan_.environment});
    Child child;
    WriteAll(child.out.get(), call.out);
    WriteAll(child.err.get(), call.err);
    child.process = Spawn({.arguments = std::move(call.arguments),
                           .environment = WithTracer(std::move(call.environment)),
                           .descriptors = {{STDOUT_FILENO, child.out.get()},
                                           {STDERR_FILENO, child.err.get()},
                                           {kTraceFd, child.trace.get()},
                                           {kLibraryFd, library_.get()}}});
    children_.emplace(number, std::move(child));
    runs_[number].state = kRunning;
  }

  void Collect() {
    for (auto entry = children_.begin(); entry != children_.end();) {
      int status = 0;
      if (waitpid(entry->second.process, &status, WNOHANG) == 0) {
        ++entry;
        continue;
      }
      const auto ended = children_.extract(entry++);
      const size_t number = ended.key();
      const Child& child = ended.mapped();
      const StageRun& run = runs_[number] = {status == 0 ? kDone : kFailed,
                                             status,
                                             {ReadFromStart(child.out), ReadFromStart(child.err)},
                                             ReadFromStart(child.trace),
                                             MillisSince(child.start)};
      if (status != 0) {
        end_ = std::min(end_, number + 1);
      } else if (keys_[number] && IsSelfContained(run.trace, is_own_) &&
                 keys_[number] == cache_.KeyOf(plan_.stages[number])) {
        cache_.Add(plan_.stages[number], {*keys_[number], {}, run.messages, run.millis});
      }
    }
    StopFrom(end_);  // nvcc would not have got that far.
  }

  void StopFrom(size_t first) {
    for (auto entry = children_.lower_bound(first); entry != children_.end();) {
      kill(entry->second.process, SIGTERM);
      Wait(entry->second.process);
      entry = children_.erase(entry);
    }
  }

  const NvccCall& call_;
  StagePlan& plan_;
  StageCache& cache_;
  const std::function<bool(std::string_view)>& is_own_;
  Slots slots_;
  Fd library_;
  std::vector<StageRun> runs_;
  std::vector<std::optional<Digest>> keys_;
  std::map<size_t, Child> children_;
  size_t end_;  // Just past the first stage that failed.
};

}  // namespace

std::vector<StageRun> RunStages(const NvccCall& call, StagePlan& plan, StageCache& cache,
                                const std::function<bool(std::string_view)>& is_own,
                                const HeldSignals& signals) {
  return Runner(call, plan, cache, is_own).Run(signals);
}

}  // namespace archd::impl::launcher
