// The contract that every executor keeps, and the cache of actions over it. The tool is the real
// ptxas.
#include <sys/wait.h>

#include <future>

#include "common/trace/events.h"
#include "server/toolkit/layout.h"
#include "server/toolkit/sandboxed_executor.h"
#include "tests/support/fixture.h"

namespace archd::impl::test {
namespace {

std::string Ptx(std::string_view kernel) {
  return Format(".version 8.0\n.target sm_90\n.address_size 64\n.visible .entry {}() {{ ret; }}\n",
                kernel);
}

class CacheInMemory : public ActionCache {
 public:
  std::map<Digest, ActionResult> results;

 private:
  std::optional<ActionResult> Find(const Digest& key) override {
    return results.contains(key) ? std::optional(results[key]) : std::nullopt;
  }
  void Store(const Digest& key, ActionResult result) override { results[key] = std::move(result); }
};

class Executors : public InWorld, public ::testing::WithParamInterface<std::string> {
 protected:
  Executors() {
    if (GetParam() == "Local") {
      executor = std::make_unique<LocalExecutor>();
    } else {
      workers.emplace(WorkerSetup{layout, {600, 4ULL << 30}, true, Path("workers")});
      executor = std::make_unique<SandboxedExecutor>(*workers);
    }
  }

  ToolAction Ptxas(const std::string& folder, std::string_view ptx, const std::string& name = "k") {
    Write(Format("{}/tmp/{}.ptx", folder, name), ptx);
    const std::string input = Format("tmp/{}.ptx", name);
    const std::string output = Format("tmp/{}.cubin", name);
    return {.tool = Digest::Of("ptxas"),
            .words = {layout.ptxas, "-arch=sm_90", "-v", input, "-o", output},
            .environment = {"PATH=/usr/bin:/bin"},
            .folder = Path(folder),
            .scratch = "tmp",
            .inputs = {input},
            .outputs = {output}};
  }
  ToolAction Script(const std::string& text) {
    ToolAction action = Ptxas("script", "");
    action.words = {"/bin/bash", "--norc", "-c", text};
    return action;
  }
  ToolRun Execute(const ToolAction& action) const { return executor->Run(action, {}); }
  static std::string OutputOf(const ToolAction& action) {
    return TryReadFile(action.PathOf(action.outputs[0])).value_or("");
  }

  const ToolkitLayout layout = FindToolkitFiles({CudaPath()}).layout;
  std::optional<Workers> workers;
  std::unique_ptr<Executor> executor;
  CacheInMemory cache;
};

TEST_P(Executors, GiveWhatTheToolGivesByItself) {
  const ToolAction action = Ptxas("job", Ptx("k"));
  const ToolRun run = Execute(action);
  EXPECT_EQ(run.status, 0);
  EXPECT_THAT(run.messages.out + run.messages.err, HasSubstr("registers"));
  ASSERT_EQ(
      test::Execute({layout.ptxas, "-arch=sm_90", "-v", "job/tmp/k.ptx", "-o", "plain"}).status, 0);
  EXPECT_TRUE(OutputOf(action) == ReadFile("plain"));
}

TEST_P(Executors, KeepTheStatusTheStreamsAndTheEnvironmentApart) {
  setenv("CALLERS", "leaked", 1);
  ToolAction action = Script("echo \"$GIVEN$CALLERS\"; echo problem >&2; exit 3");
  action.environment.emplace_back("GIVEN=a b");
  const ToolRun run = Execute(action);
  EXPECT_EQ(WEXITSTATUS(run.status), 3);
  EXPECT_EQ(run.messages.out, "a b\n");
  EXPECT_EQ(run.messages.err, "problem\n");
}

TEST_P(Executors, ReportAToolThatIsKilledByItsStatus) {
  const ToolRun run = Execute(Script("ulimit -t 1; while :; do :; done"));
  EXPECT_TRUE(WIFSIGNALED(run.status));
}

TEST_P(Executors, ThrowForAToolThatDoesNotStart) {
  ToolAction action = Script("");
  action.words = {"/bin/no-such-tool"};
  EXPECT_THAT(ErrorOf([&] { Execute(action); }), HasSubstr("cannot start /bin/no-such-tool"));
}

TEST_P(Executors, TraceWhatIsReadAndLookedFor) {
  const std::string trace = Execute(Script("read < tmp/k.ptx; read < tmp/absent")).trace;
  std::map<std::string_view, Traced> seen;
  for (const TraceEvent& event : ReadTrace(trace)) seen[event.path] = event.what;
  EXPECT_EQ(seen.at("tmp/k.ptx"), Traced::kRead);
  EXPECT_EQ(seen.at("tmp/absent"), Traced::kNotOpened);
}

TEST_P(Executors, EndAToolWhenStopped) {
  const ToolAction action = Script("echo $$ > tmp/pid; exec sleep 600");
  std::stop_source stop;
  auto run = std::async([&] { return executor->Run(action, stop.get_token()); });
  ASSERT_TRUE(
      Eventually([] { return TryReadFile("script/tmp/pid").value_or("").ends_with('\n'); }));
  stop.request_stop();
  EXPECT_THROW(run.get(), Error);
  const std::string command = Format("/proc/{}/cmdline", Trim(ReadFile("script/tmp/pid")));
  EXPECT_TRUE(Eventually([&] { return TryReadFile(command).value_or("").empty(); }));
}

TEST_P(Executors, ASavedRunIsRestoredUnderOtherNames) {
  const ToolAction first = Ptxas("one", Ptx("k"));
  const ToolRun run = Execute(first);
  cache.Save(ActionKey(first), first, run);
  ASSERT_EQ(cache.results.size(), 1);

  const ToolAction second = Ptxas("two", Ptx("k"), "other");
  const ToolRun restored = cache.Restore(ActionKey(second), second).value_or(ToolRun());
  EXPECT_TRUE(restored.restored);
  EXPECT_EQ(restored.messages.err, run.messages.err);
  EXPECT_TRUE(OutputOf(second) == OutputOf(first));

  const ToolAction edited = Ptxas("three", Ptx("edited"));
  EXPECT_FALSE(cache.Restore(ActionKey(edited), edited));
  cache.results.begin()->second.outputs[0].record.back() ^= 1;
  EXPECT_FALSE(cache.Restore(ActionKey(second), second));
}

TEST_P(Executors, ARunThatFailsOrUsesMoreThanItsKeyCoversIsNotSaved) {
  ToolAction with_options = Ptxas("options", Ptx("k"));
  Write("options/tmp/more", "-O1");
  Append(with_options.words, {"--options-file", "tmp/more"});
  ToolAction wrapped = Ptxas("wrapped", Ptx("k"));
  wrapped.words.insert(wrapped.words.begin(), "/usr/bin/env");
  for (const auto& [action, succeeds] :
       {std::pair(Ptxas("broken", "not PTX"), false), {with_options, true}, {wrapped, true}}) {
    const ToolRun run = Execute(action);
    EXPECT_EQ(run.status == 0, succeeds) << run.messages.err;
    cache.Save(ActionKey(action), action, run);
    EXPECT_THAT(cache.results, IsEmpty()) << action.folder;
  }
}

INSTANTIATE_TEST_SUITE_P(Contract, Executors, ::testing::Values("Local", "Sandboxed"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace archd::impl::test
