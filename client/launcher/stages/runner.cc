#include "client/launcher/stages/runner.h"

#include <unistd.h>

#include <future>
#include <thread>

#include "client/launcher/stages/slots.h"
#include "common/base/pool.h"
#include "common/trace/tracer.h"

namespace archd::impl::launcher {
namespace {

class Runner {
 public:
  Runner(const NvccCall& call, const StagePlan& plan, const StageServices& services)
      : call_(call),
        plan_(plan),
        services_(services),
        slots_(call.arguments.threads),
        steps_(plan.stages.size()),
        runs_(plan.stages.size()),
        end_(plan.stages.size()) {}

  std::vector<ToolRun> Run() {
    constexpr Millis kLookForCores(20);
    for (StartAll(); !running_.empty(); StartAll()) {
      services_.signals.Wait(std::ranges::contains(steps_, kReady, &Step::state) ? kLookForCores
                                                                                 : Seconds(1));
      Collect();
    }
    runs_.resize(end_);
    return std::move(runs_);
  }

 private:
  enum State { kWaiting, kReady, kStarted, kDone };
  struct Step {
    State state = kWaiting;
    ToolAction action;
    Digest key;  // If it is cached.
  };
  // Destroying one stops its tool.
  struct Running {
    std::shared_future<ToolRun> run;
    std::jthread thread;
  };

  void StartAll() {
    for (size_t number = 0; number < end_; ++number) {
      if (steps_[number].state == kWaiting &&
          std::ranges::all_of(plan_.stages[number].after,
                              [&](size_t at) { return steps_[at].state == kDone; }))
        Prepare(number);
    }
    // Every device compile waits for the module id, so the stages that lead to it go first.
    for (const bool urgent : {true, false}) {
      for (size_t number = 0; number < end_; ++number) {
        if (steps_[number].state == kReady && (!urgent || LeadsToModuleId(number)) &&
            slots_.GrowTo(running_.size() + 1))
          Start(number);
      }
    }
    slots_.ShrinkTo(running_.size());
  }

  // For a stage whose inputs exist.
  void Prepare(size_t number) {
    const Stage& stage = plan_.stages[number];
    Step& step = steps_[number] = {kReady, ActionOf(stage)};
    if (!stage.is_cached()) return;
    step.key = KeyOf(step.action);
    if (std::optional<ToolRun> run = services_.cache.Restore(step.key, step.action)) {
      runs_[number] = std::move(*run);
      step.state = kDone;
    }
  }

  ToolAction ActionOf(const Stage& stage) const {
    const bool hides_folder = call_.base.holds_working_folder();
    ToolAction action{
        .words = stage.unwrapped ? stage.unwrapped->arguments : stage.words,
        .environment = stage.unwrapped ? stage.unwrapped->environment : plan_.environment,
        .scratch = std::string(GetVariable(plan_.environment, "TMPDIR")),
        .inputs = stage.reads,
        .outputs = stage.writes,
        .unused_outputs = stage.unused,
        .names_folder = call_.arguments.names_files && !hides_folder};
    if (hides_folder) {
      SetVariable(action.environment, kHideFolderVariable, "1");
      SetVariable(action.environment, "PWD", kWorkingFolder);
    }
    Seed(action);
    return action;
  }

  // For a source that exports nothing, nvcc would make the module id from its process id.
  void Seed(ToolAction& action) const {
    if (call_.arguments.seeded || !std::ranges::contains(action.outputs, plan_.module_id_file) ||
        std::pair(plan_.major_version, plan_.minor_version) < std::pair(12U, 9U))
      return;
    const Digest seed = KeyBuilder("seed")
                            .Add("identity", call_.Identity())
                            .Add("text", Digest::Of(ReadFile(action.inputs.at(0))))
                            .Finish();
    action.words.insert(action.words.begin() + 1,
                        {"--frandom-seed", std::to_string(seed.Number() >> 33)});
  }

  Digest KeyOf(ToolAction& action) const {
    action.tool = RequireDigest(services_.digests, action.words[0], DigestTable::Kind::kProgram);
    return ActionKey(action);
  }

  bool LeadsToModuleId(size_t number) const {
    return std::ranges::any_of(plan_.stages, [&](const Stage& stage) {
      return stage.kind == Stage::Kind::kSplit &&
             (&stage == &plan_.stages[number] || std::ranges::contains(stage.after, number));
    });
  }

  void Start(size_t number) {
    steps_[number].state = kStarted;
    std::packaged_task task([this, number](const std::stop_token& stop) {
      return services_.executor.Run(steps_[number].action, stop);
    });
    Running& running = running_[number];
    running.run = task.get_future().share();
    running.thread = std::jthread([task = std::move(task)](const std::stop_token& stop) mutable {
      task(stop);
      kill(getpid(), SIGCHLD);  // Ends the wait in Run.
    });
  }

  void Collect() {
    for (size_t number = 0; number < end_; ++number) {
      const auto running = running_.find(number);
      if (running == running_.end() || !IsReady(running->second.run)) continue;
      ToolRun& run = runs_[number] = running->second.run.get();
      running_.erase(running);
      const Stage& stage = plan_.stages[number];
      if (stage.unwrapped) {
        run.messages.out.insert(0, stage.unwrapped->out);
        run.messages.err.insert(0, stage.unwrapped->err);
      }
      if (run.status != 0) {
        end_ = number + 1;
        break;
      }
      Step& step = steps_[number];
      step.state = kDone;
      if (stage.is_cached() && step.key == KeyOf(step.action))
        services_.cache.Save(step.key, step.action, run);
    }
    running_.erase(running_.lower_bound(end_), running_.end());  // nvcc would not have got so far.
  }

  const NvccCall& call_;
  const StagePlan& plan_;
  const StageServices& services_;
  Slots slots_;
  std::vector<Step> steps_;
  std::vector<ToolRun> runs_;
  size_t end_;  // Just past the first stage that failed.
  std::map<size_t, Running> running_;
};

}  // namespace

std::vector<ToolRun> RunStages(const NvccCall& call, const StagePlan& plan,
                               const StageServices& services) {
  return Runner(call, plan, services).Run();
}

}  // namespace archd::impl::launcher
