#include <gmock/gmock.h>

#include <future>

#include "server/schedule/background_jobs.h"
#include "tests/support/eventually.h"

namespace archd::impl::test {
namespace {

constexpr uint64_t kGiB = 1ULL << 30;

class Scheduling : public ::testing::Test {
 protected:
  Scheduler::Settings Settings(unsigned jobs, size_t queue = 1000) {
    return {jobs, queue, [this] {
              ++memory_checks;
              return available.load();
            }};
  }

  // Notes that it ran, and waits for Open().
  void Submit(Scheduler::Subscription& subscription, const std::string& name,
              uint64_t peak_bytes = 0) {
    subscription.Submit(0, Digest::Of(name), [this, name, peak_bytes](const std::stop_token&) {
      {
        const std::lock_guard lock(mutex_);
        order_.push_back(name);
        max_at_once = std::max(max_at_once.load(), ++at_once_);
      }
      opened_.wait();
      --at_once_;
      return JobResult{{.record = name}, peak_bytes};
    });
  }
  // It notes its start, and runs until it must yield or Open() is called.
  Scheduler::Work UntilYield(const std::string& name) {
    return [this, name](const std::stop_token& yield) {
      {
        const std::lock_guard lock(mutex_);
        order_.push_back(name);
      }
      while (!yield.stop_requested() && opened_.wait_for(Millis(1)) != std::future_status::ready) {
      }
      return JobResult{{.record = yield.stop_requested() ? "yielded" : name}};
    };
  }
  void Open() { gate_.set_value(); }
  std::string Order() {
    const std::lock_guard lock(mutex_);
    return Join(order_, " ");
  }
  static std::vector<Outcome> Collect(Scheduler::Subscription& subscription, size_t count) {
    std::vector<Outcome> outcomes;
    Eventually([&] {
      for (const Answer& answer : subscription.TakeAnswers())
        outcomes.emplace_back(*answer.outcome).action = answer.action;
      return outcomes.size() >= count;
    });
    return outcomes;
  }

  std::atomic<uint64_t> available = 100 * kGiB;
  std::atomic<int> memory_checks = 0;  // One before each start, and one for each refusal.
  std::atomic<int> max_at_once = 0;

 private:
  std::promise<void> gate_;
  std::shared_future<void> opened_ = gate_.get_future();
  std::mutex mutex_;
  Strings order_;
  std::atomic<int> at_once_ = 0;
};

TEST_F(Scheduling, EqualJobsRunOnceAndAnswerEveryone) {
  Scheduler scheduler(Settings(4));
  Scheduler::Subscription first(scheduler, {"a"});
  Scheduler::Subscription second(scheduler, {"b"});
  Submit(first, "x");
  Submit(second, "x");
  Open();
  EXPECT_EQ(Collect(first, 1).at(0).record, "x");
  EXPECT_EQ(Collect(second, 1).at(0).record, "x");
  EXPECT_EQ(Order(), "x");
}

TEST_F(Scheduling, APostponedJobFreesItsCoreAndEndsByAnOutcomeOrAnotherTry) {
  Scheduler scheduler(Settings(1));
  Scheduler::Subscription subscription(scheduler, {"a"});
  for (const char* name : {"theirs", "lapsed"}) {
    subscription.Submit(0, Digest::Of(name), [first = true](const std::stop_token&) mutable {
      return JobResult{.outcome = {.record = "here"}, .postponed = std::exchange(first, false)};
    });
  }
  Submit(subscription, "other");
  Open();
  EXPECT_EQ(Collect(subscription, 1).at(0).record, "other");
  EXPECT_EQ(scheduler.AwaitRoom({}), 1);
  scheduler.Resume(Digest::Of("theirs"), Outcome{.record = "there"});
  EXPECT_EQ(Collect(subscription, 1).at(0).record, "there");
  scheduler.ResumeAll();
  EXPECT_EQ(Collect(subscription, 1).at(0).record, "here");
  EXPECT_EQ(scheduler.queued(), 0);
}

TEST_F(Scheduling, ClientsTakeTurns) {
  Scheduler scheduler(Settings(1));
  Scheduler::Subscription big(scheduler, {"big"});
  Scheduler::Subscription small(scheduler, {"small"});
  for (const char* name : {"b1", "b2", "b3", "b4"}) Submit(big, name);
  ASSERT_TRUE(Eventually([&] { return Order() == "b1"; }));
  for (const char* name : {"s1", "s2"}) Submit(small, name);
  Open();
  Collect(big, 4);
  EXPECT_EQ(Order(), "b1 s1 b2 s2 b3 b4");
}

TEST_F(Scheduling, QueuedJobsGoWithTheirLastWaiterAndRunningOnesFinish) {
  Scheduler scheduler(Settings(1));
  Scheduler::Subscription stays(scheduler, {"stays"});
  {
    Scheduler::Subscription leaves(scheduler, {"leaves"});
    for (const char* name : {"running", "dropped", "shared"}) Submit(leaves, name);
    ASSERT_TRUE(Eventually([&] { return Order() == "running"; }));
    Submit(stays, "shared");
  }
  EXPECT_EQ(scheduler.queued(), 1);
  EXPECT_EQ(scheduler.running(), 1);
  Open();
  Collect(stays, 1);
  EXPECT_EQ(Order(), "running shared");
}

TEST_F(Scheduling, AFullQueueRefusesAtOnceAndOnlyItsOwnClient) {
  Scheduler scheduler(Settings(1, 2));
  Scheduler::Subscription greedy(scheduler, {"greedy"});
  Scheduler::Subscription other(scheduler, {"other"});
  for (const char* name : {"1", "2", "3"}) Submit(greedy, name);
  Submit(other, "4");
  EXPECT_THAT(greedy.TakeAnswers().at(0).outcome->failure.message,
              ::testing::HasSubstr("limit on queue length"));
  Open();
  EXPECT_FALSE(Collect(other, 1).at(0).failure);
}

TEST_F(Scheduling, ANamespaceKeepsToItsJobs) {
  Scheduler scheduler(Settings(8));
  Scheduler::Subscription subscription(scheduler, {"a", "pr", 2});
  for (int i = 0; i < 20; ++i) Submit(subscription, std::to_string(i));
  ASSERT_TRUE(Eventually([&] { return max_at_once == 2; }));
  // A client's calls take turns, so each of these jobs would be followed by one of the namespace.
  Scheduler::Subscription other(scheduler, {"a", "other", 0});
  for (const char* name : {"x", "y", "z"})
    other.Submit(0, Digest::Of(name), [](const std::stop_token&) { return JobResult(); });
  ASSERT_EQ(Collect(other, 3).size(), 3);
  EXPECT_EQ(scheduler.running(), 2);
  Open();
  EXPECT_EQ(Collect(subscription, 20).size(), 20);
  EXPECT_EQ(max_at_once, 2);
}

TEST_F(Scheduling, LargeJobsAreAdmittedByMemory) {
  available = 10 * kGiB;
  Scheduler scheduler(Settings(16));
  Scheduler::Subscription subscription(scheduler, {"a"});
  subscription.Submit(0, Digest::Of("first"),
                      [](const std::stop_token&) { return JobResult{{}, 4 * kGiB}; });
  Collect(subscription, 1);
  for (int i = 0; i < 50; ++i) Submit(subscription, std::to_string(i), 4 * kGiB);
  ASSERT_TRUE(Eventually([&] { return memory_checks > 5; }));
  EXPECT_EQ(scheduler.running(), 2);
  Open();
  EXPECT_EQ(Collect(subscription, 50).size(), 50);
  EXPECT_LE(max_at_once, 2);
}

TEST_F(Scheduling, OneJobRunsHoweverLittleMemoryIsFree) {
  available = 0;
  Scheduler scheduler(Settings(4));
  Scheduler::Subscription subscription(scheduler, {"a"});
  for (const char* name : {"1", "2", "3"}) Submit(subscription, name);
  ASSERT_TRUE(Eventually([&] { return memory_checks >= 3; }));
  EXPECT_EQ(scheduler.running(), 1);
  Open();
  EXPECT_EQ(Collect(subscription, 3).size(), 3);
  EXPECT_EQ(max_at_once, 1);
}

TEST_F(Scheduling, AKilledJobRunsOnceMore) {
  Scheduler scheduler(Settings(2));
  Scheduler::Subscription subscription(scheduler, {"a"});
  std::atomic<int> runs = 0;
  subscription.Submit(7, {}, [&](const std::stop_token&) {
    return JobResult{{.record = std::to_string(++runs)}, 0, true};
  });
  const Outcome outcome = Collect(subscription, 1).at(0);
  EXPECT_EQ(outcome.record, "2");
  EXPECT_EQ(outcome.action, 7);
}

TEST_F(Scheduling, WaitersAreWokenAndShareOneOutcome) {
  Scheduler scheduler(Settings(1));
  std::atomic<int> woken = 0;
  Scheduler::Subscription first(scheduler, {.client = "a", .wake = [&] { ++woken; }});
  Scheduler::Subscription second(scheduler, {.client = "b", .wake = [&] { ++woken; }});
  Submit(first, "x");
  Submit(second, "x");
  Open();
  ASSERT_TRUE(Eventually([&] { return woken == 2; }));
  const Answer answer = first.TakeAnswers().at(0);
  EXPECT_EQ(answer.outcome, second.TakeAnswers().at(0).outcome);
}

TEST_F(Scheduling, AnIdleJobWaitsForAllOthersThoughThereAreCores) {
  Scheduler scheduler(Settings(4));
  Scheduler::Subscription busy(scheduler, {"a", "team", 1});
  Scheduler::Subscription idle(scheduler, {.client = "idle", .after_idle = Millis(0)});
  for (const char* name : {"1", "2", "3"}) Submit(busy, name);
  Submit(idle, "idle");
  ASSERT_TRUE(Eventually([&] { return Order().starts_with("1"); }));
  EXPECT_EQ(scheduler.queued(), 2);
  Open();
  Collect(idle, 1);
  EXPECT_EQ(Order(), "1 2 3 idle");
}

// The parameter is what the next job lacks.
class Yielding : public Scheduling, public ::testing::WithParamInterface<std::string> {};
INSTANTIATE_TEST_SUITE_P(Bounds, Yielding, ::testing::Values("cores", "memory", "quota"));

TEST_P(Yielding, AnIdleJobMakesWayAndThenRunsAgain) {
  if (GetParam() == "memory") available = 0;
  const unsigned quota = GetParam() == "quota" ? 1 : 0;
  Scheduler scheduler(Settings(GetParam() == "cores" ? 1 : 4));
  Scheduler::Subscription idle(scheduler, {"idle", "team", quota, nullptr, Millis(0)});
  Scheduler::Subscription wanted(scheduler, {"a", "team", quota});
  idle.Submit(0, Digest::Of("idle"), UntilYield("idle"));
  ASSERT_TRUE(Eventually([&] { return Order() == "idle"; }));
  wanted.Submit(0, Digest::Of("wanted"), [](const std::stop_token&) { return JobResult(); });
  EXPECT_EQ(Collect(wanted, 1).size(), 1);
  EXPECT_TRUE(Eventually([&] { return Order() == "idle idle"; }));
  Open();
  EXPECT_EQ(Collect(idle, 1).at(0).record, "idle");
}

TEST_F(Scheduling, AnIdleJobThatBecomesWantedNoLongerYields) {
  Scheduler scheduler(Settings(2));
  Scheduler::Subscription idle(scheduler, {.client = "idle", .after_idle = Millis(0)});
  Scheduler::Subscription wanted(scheduler, {"a"});
  available = 0;
  idle.Submit(0, Digest::Of("header"), UntilYield("header"));
  ASSERT_TRUE(Eventually([&] { return Order() == "header"; }));
  Submit(wanted, "header");
  Submit(wanted, "next");
  const int checks = memory_checks;
  ASSERT_TRUE(Eventually([&] { return memory_checks > checks + 2; }));
  Open();
  EXPECT_EQ(Collect(wanted, 2).size(), 2);
  EXPECT_EQ(Order(), "header next");
}

TEST_F(Scheduling, BackgroundJobsKeepTheNewestAndEachKeyOnce) {
  Scheduler scheduler(Settings(1));
  Scheduler::Subscription busy(scheduler, {"a"});
  BackgroundJobs jobs(scheduler, [](const std::string&) { return 0; }, {"idle", 3, Millis(0)});
  Submit(busy, "busy");
  for (const std::string name : {"1", "2", "3", "3", "4"})
    jobs.Add(name == "3" ? "purged" : "team", Digest::Of(name), UntilYield(name));
  jobs.Drop("purged");
  Open();
  EXPECT_TRUE(Eventually([&] { return jobs.Keys().empty(); }));
  EXPECT_EQ(Order(), "busy 2 4");
}

TEST_F(Scheduling, CallsComeAndGoFromManyThreads) {
  Scheduler scheduler(Settings(3));
  Open();
  std::vector<std::jthread> threads(8);
  for (size_t t = 0; t < threads.size(); ++t) {
    threads[t] = std::jthread([&, t] {
      for (size_t i = 0; i < 30; ++i) {
        Scheduler::Subscription subscription(scheduler, {std::to_string(t % 3)});
        Submit(subscription, std::to_string(i));
        if ((i + t) % 3 == 0) continue;
        EXPECT_EQ(Collect(subscription, 1).at(0).record, std::to_string(i));
      }
    });
  }
  threads.clear();
  EXPECT_TRUE(Eventually([&] { return scheduler.queued() + scheduler.running() == 0; }));
}

}  // namespace
}  // namespace archd::impl::test
