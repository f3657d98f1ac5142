// Compiles a call that missed, and stores the result.
#include "client/launcher/compile.h"

#include <sys/wait.h>
#include <unistd.h>

#include <list>

#include "client/core/differences.h"
#include "client/core/journal.h"
#include "client/launcher/call/uncached.h"
#include "client/launcher/result/depfile.h"
#include "client/launcher/result/history.h"
#include "client/launcher/result/inputs.h"
#include "client/launcher/result/outputs.h"
#include "client/launcher/result/path_dependencies.h"
#include "client/launcher/stages/runner.h"
#include "common/base/log.h"
#include "common/base/process.h"
#include "common/model/limits.h"

namespace archd::impl::launcher {
namespace {

// Whether the source is at fault, so that plain nvcc would say the same.
bool IsDiagnosis(const ToolRun& run) {
  const std::string said = Lower(run.messages.err);
  const auto has = [&](const char* words) { return said.contains(words); };
  return WIFEXITED(run.status) && (has("error") || has("fatal")) &&
         std::ranges::none_of(std::array{"no space left", "quota exceeded", "out of memory",
                                         "cannot allocate", "allocation fail", "signal",
                                         "internal compiler error", "temporarily unavailable"},
                              has);
}

class Compilation {
 public:
  Compilation(NvccCall& call, Context& context)
      : call_(call),
        context_(context),
        plan_(StagePlan::For(call, scratch_.path())),
        inputs_([this](std::string_view path) {
          return IsWithin(path, scratch_.path()) || path == output_ ||
                 std::ranges::contains(plan_.temporary_files, path);
        }) {
    context.published.BeginCompile();
    if (call.compilers.host_is_wrapper)
      plan_.UnwrapHostCompiler(call, scratch_.path(), context.digests);
    for (const Stage& stage : plan_.stages) {
      if (!stage.runs_host_compiler()) inputs_.AddProgram(stage.words[0]);
    }
  }

  // With --objdir-as-tempdir, these are not in the scratch folder.
  ~Compilation() {
    for (const std::string& file : plan_.temporary_files) unlink(file.c_str());
  }

  Answer Run() {
    LocalExecutor executor;
    runs_ = RunStages(call_, plan_, {executor, context_.published, context_.digests, signals_});
    answer_.notices = plan_.notices;
    size_t passes = 0;
    for (size_t number = 0; number < runs_.size(); ++number) {
      const Stage& stage = plan_.stages[number];
      const ToolRun& run = runs_[number];
      if (run.status != 0 && (stage.silent || !IsDiagnosis(run)))
        throw Uncached(
            Reason::kStageCutShort,
            Format("{} {}", stage.words[0], DescribeStatus(static_cast<int>(run.status))));
      if (stage.kind == Stage::Kind::kPreprocess && run.status == 0) {
        Append(passages_, ReadPassages(preprocessed_.emplace_back(ReadFile(stage.writes[0]))));
        ++passes;
      }
      if (stage.silent) continue;
      answer_.messages.out += run.messages.out;
      answer_.messages.err += run.messages.err;
      answer_.status = WEXITSTATUS(run.status);
      millis_ += run.millis;
      if (stage.is_cached()) ++context_.counts[run.restored ? "stage_hits" : "stage_misses"];
      if (run.restored) context_.counts["saved_ms"] += run.millis;
    }
    Answer answer = answer_;
    if (call_.arguments.lists_headers &&
        std::cmp_equal(passes,
                       std::ranges::count(plan_.stages, Stage::Kind::kPreprocess, &Stage::kind))) {
      dependencies_ = ListDependencies(call_, passages_);
      answer.messages.out += WriteDepfile(call_, dependencies_);
    }
    return answer;
  }

  // Throws if a hit could not stand for this compile.
  void StoreAll() {
    for (size_t number = 0; number < runs_.size(); ++number) {
      if (!runs_[number].restored)
        inputs_.AddTrace(runs_[number].trace, plan_.stages[number].runs_host_compiler());
    }
    inputs_.RequireTraced(call_.base.Rebase(call_.source()));
    for (const Passage& passage : passages_) {
      if (passage.enters) inputs_.RequireTraced(passage.file);
    }
    const PathRemapper& remapper = call_.remapper;
    const Outputs outputs{
        call_.arguments.mode == Mode::kDependencies ? "" : ReadFile(output_, limits::kImageBytes),
        {remapper.AbstractText(answer_.messages.out), remapper.AbstractText(answer_.messages.err)},
        remapper.AbstractText(answer_.notices)};
    const std::string note =
        MakeNote({inputs_.Folders(remapper), FindPathDependencies(call_, Gather(outputs.file)),
                  dependencies_, plan_.wrapper_calls});

    Evaluation evaluation(note, call_, context_.digests);
    if (!evaluation.package)
      throw Uncached(Reason::kInputChanged, JoinSome(evaluation.Differences({}), 1));
    const NvccCall again(call_.compilers.nvcc, call_.words, Arguments::Parse(call_.words),
                         context_.base_folder, context_.digests);
    if (again.key != call_.key) throw Uncached(Reason::kInputChanged, call_.source());
    inputs_.RequireUnchanged();
    PublishRequest request = NewRequest();
    request.package = *evaluation.package;
    request.links = {{call_.key, note}, {HistoryKey(call_), HistoryNote(call_)}};
    context_.published.Put(Package::Pack(outputs, {.millis = millis_,
                                                   .fingerprints = evaluation.Fingerprints(),
                                                   .pinned = evaluation.pinned,
                                                   .wrapped = evaluation.wrapped != nullptr
                                                                  ? evaluation.wrapped->digest
                                                                  : Digest()}),
                           std::move(request));
  }

  // They depend on nothing but their keys, whatever became of the call.
  void StoreStages() { context_.published.Put({}, NewRequest()); }

 private:
  Evidence Gather(std::string_view output) const {
    Evidence evidence{passages_,
                      inputs_.Sources(),
                      output,
                      {},
                      std::string(Trim(TryReadFile(plan_.module_id_file).value_or("")))};
    for (const Stage& stage : plan_.stages) {
      if (stage.kind != Stage::Kind::kDeviceCompile) continue;
      for (const char* option : {"-o", "--tile_bc_file_name"}) {
        const auto flag = std::ranges::find(stage.words, option);
        if (flag != stage.words.end()) evidence.ptx.push_back(ReadFile(*(flag + 1)));
      }
    }
    return evidence;
  }

  PublishRequest NewRequest() const {
    return {.source = std::string(NameOf(call_.source())),
            .toolkit = {plan_.major_version, plan_.minor_version}};
  }

  const NvccCall& call_;
  Context& context_;
  const std::string output_ = call_.arguments.OutputPath();
  HeldSignals signals_;
  TemporaryTree scratch_{"archd-nvcc"};
  StagePlan plan_;

  Inputs inputs_;
  std::vector<ToolRun> runs_;
  std::list<std::string> preprocessed_;
  std::vector<Passage> passages_;
  std::string dependencies_;
  Answer answer_;
  uint64_t millis_ = 0;
};

}  // namespace

Reason Context::CountUncached(const std::exception& cause) {
  const auto* known = dynamic_cast<const Uncached*>(&cause);
  const Reason reason = known != nullptr ? known->reason() : Reason::kSystemError;
  const std::string name(ReasonName(reason));
  ++counts[Format("{}{}", kUncachedPrefix, name)];
  Log(Level::kInfo, "not cached", {{"reason", name}, {"detail", cause.what()}});
  return reason;
}

void Context::RecordMiss(const std::string& source, std::string verdict, Strings reasons) const {
  AppendJournal(published.folder(), {.time = UnixSeconds(),
                                     .entries = {{.path = source.empty() ? "" : FullPath(source),
                                                  .verdict = std::move(verdict),
                                                  .reasons = std::move(reasons)}}});
}

Answer Compile(NvccCall& call, Context& context, Strings reasons) {
  Published& published = context.published;
  if (reasons.empty()) {
    std::vector<Pointer> history = published.List(Published::From::kHere, HistoryKey(call));
    Append(history, published.List(Published::From::kDaemon, HistoryKey(call), true));
    reasons = CompareWithHistory(call, history);
  }
  reasons = FirstReasons(std::move(reasons));

  Compilation compilation(call, context);
  Answer answer = compilation.Run();
  const char* verdict = "missed";
  try {
    if (answer.status != 0)
      throw Uncached(Reason::kCompileError, Format("status {}", answer.status));
    compilation.StoreAll();
    ++context.counts["misses"];
  } catch (const std::exception& error) {
    context.CountUncached(error);
    verdict = "was compiled but not stored";
    reasons = {error.what()};
    compilation.StoreStages();
  }
  if (!published.trouble().empty()) {
    ++context.counts["daemon_failures"];
    reasons.push_back(published.trouble());
  }
  context.RecordMiss(call.source(), verdict, std::move(reasons));
  return answer;
}

}  // namespace archd::impl::launcher
