#include "server/schedule/scheduler.h"

#include <gmock/gmock.h>

#include <future>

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
  void Submit(Scheduler::Call& call, const std::string& name, uint64_t peak_bytes = 0) {
    call.Submit(0, Digest::Of(name), [this, name, peak_bytes] {
      {
        const std::lock_guard lock(mutex_);
        order_.push_back(name);
        most_at_once = std::max(most_at_once.load(), ++at_once_);
      }
      opened_.wait();
      --at_once_;
      return Finish{{.record = name}, peak_bytes};
    });
  }
  void Open() { gate_.set_value(); }
  std::string Order() {
    const std::lock_guard lock(mutex_);
    return Join(order_, " ");
  }
  static std::vector<Outcome> Collect(Scheduler::Call& call, size_t count) {
    std::vector<Outcome> outcomes;
    Eventually([&] {
      Append(outcomes, call.Wait(Millis(100)));
      return outcomes.size() >= count;
    });
    return outcomes;
  }

  std::atomic<uint64_t> available = 100 * kGiB;
  std::atomic<int> memory_checks = 0;  // One before each start, and one for each refusal.
  std::atomic<int> most_at_once = 0;

 private:
  std::promise<void> gate_;
  std::shared_future<void> opened_ = gate_.get_future();
  std::mutex mutex_;
  Strings order_;
  std::atomic<int> at_once_ = 0;
};

TEST_F(Scheduling, EqualJobsRunOnceAndAnswerEveryone) {
  Scheduler scheduler(Settings(4));
  Scheduler::Call first(scheduler, "a", "", 0);
  Scheduler::Call second(scheduler, "b", "", 0);
  Submit(first, "x");
  Submit(second, "x");
  Open();
  EXPECT_EQ(Collect(first, 1).at(0).record, "x");
  EXPECT_EQ(Collect(second, 1).at(0).record, "x");
  EXPECT_EQ(Order(), "x");
}

TEST_F(Scheduling, APostponedJobFreesItsCoreAndEndsByAnOutcomeOrAnotherTry) {
  Scheduler scheduler(Settings(1));
  Scheduler::Call call(scheduler, "a", "", 0);
  for (const char* name : {"theirs", "lapsed"}) {
    call.Submit(0, Digest::Of(name), [first = true]() mutable {
      return Finish{.outcome = {.record = "here"}, .postponed = std::exchange(first, false)};
    });
  }
  Submit(call, "other");
  Open();
  EXPECT_EQ(Collect(call, 1).at(0).record, "other");
  EXPECT_EQ(scheduler.AwaitRoom({}), 1);
  scheduler.Resume(Digest::Of("theirs"), Outcome{.record = "there"});
  EXPECT_EQ(Collect(call, 1).at(0).record, "there");
  scheduler.ResumeAll();
  EXPECT_EQ(Collect(call, 1).at(0).record, "here");
  EXPECT_EQ(scheduler.queued(), 0);
}

TEST_F(Scheduling, ClientsTakeTurns) {
  Scheduler scheduler(Settings(1));
  Scheduler::Call big(scheduler, "big", "", 0);
  Scheduler::Call small(scheduler, "small", "", 0);
  for (const char* name : {"b1", "b2", "b3", "b4"}) Submit(big, name);
  ASSERT_TRUE(Eventually([&] { return Order() == "b1"; }));
  for (const char* name : {"s1", "s2"}) Submit(small, name);
  Open();
  Collect(big, 4);
  EXPECT_EQ(Order(), "b1 s1 b2 s2 b3 b4");
}

TEST_F(Scheduling, QueuedJobsGoWithTheirLastWaiterAndRunningOnesFinish) {
  Scheduler scheduler(Settings(1));
  Scheduler::Call stays(scheduler, "stays", "", 0);
  {
    Scheduler::Call leaves(scheduler, "leaves", "", 0);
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
  Scheduler::Call greedy(scheduler, "greedy", "", 0);
  Scheduler::Call other(scheduler, "other", "", 0);
  for (const char* name : {"1", "2", "3"}) Submit(greedy, name);
  Submit(other, "4");
  EXPECT_THAT(greedy.Wait({}).at(0).failure.message, ::testing::HasSubstr("limit on queue length"));
  Open();
  EXPECT_FALSE(Collect(other, 1).at(0).failure);
}

TEST_F(Scheduling, ANamespaceKeepsToItsJobs) {
  Scheduler scheduler(Settings(8));
  Scheduler::Call call(scheduler, "a", "pr", 2);
  for (int i = 0; i < 20; ++i) Submit(call, std::to_string(i));
  ASSERT_TRUE(Eventually([&] { return most_at_once == 2; }));
  // A client's calls take turns, so each of these jobs would be followed by one of the namespace.
  Scheduler::Call other(scheduler, "a", "other", 0);
  for (const char* name : {"x", "y", "z"})
    other.Submit(0, Digest::Of(name), [] { return Finish(); });
  ASSERT_EQ(Collect(other, 3).size(), 3);
  EXPECT_EQ(scheduler.running(), 2);
  Open();
  EXPECT_EQ(Collect(call, 20).size(), 20);
  EXPECT_EQ(most_at_once, 2);
}

TEST_F(Scheduling, LargeJobsAreAdmittedByMemory) {
  available = 10 * kGiB;
  Scheduler scheduler(Settings(16));
  Scheduler::Call call(scheduler, "a", "", 0);
  call.Submit(0, Digest::Of("first"), [] { return Finish{{}, 4 * kGiB}; });
  Collect(call, 1);
  for (int i = 0; i < 50; ++i) Submit(call, std::to_string(i), 4 * kGiB);
  ASSERT_TRUE(Eventually([&] { return memory_checks > 5; }));
  EXPECT_EQ(scheduler.running(), 2);
  Open();
  EXPECT_EQ(Collect(call, 50).size(), 50);
  EXPECT_LE(most_at_once, 2);
}

TEST_F(Scheduling, OneJobRunsHoweverLittleMemoryIsFree) {
  available = 0;
  Scheduler scheduler(Settings(4));
  Scheduler::Call call(scheduler, "a", "", 0);
  for (const char* name : {"1", "2", "3"}) Submit(call, name);
  ASSERT_TRUE(Eventually([&] { return memory_checks >= 3; }));
  EXPECT_EQ(scheduler.running(), 1);
  Open();
  EXPECT_EQ(Collect(call, 3).size(), 3);
  EXPECT_EQ(most_at_once, 1);
}

TEST_F(Scheduling, AKilledJobRunsOnceMore) {
  Scheduler scheduler(Settings(2));
  Scheduler::Call call(scheduler, "a", "", 0);
  std::atomic<int> runs = 0;
  call.Submit(7, {}, [&] { return Finish{{.record = std::to_string(++runs)}, 0, true}; });
  const Outcome outcome = Collect(call, 1).at(0);
  EXPECT_EQ(outcome.record, "2");
  EXPECT_EQ(outcome.action, 7);
}

TEST_F(Scheduling, CallsComeAndGoFromManyThreads) {
  Scheduler scheduler(Settings(3));
  Open();
  std::vector<std::jthread> threads(8);
  for (size_t t = 0; t < threads.size(); ++t) {
    threads[t] = std::jthread([&, t] {
      for (size_t i = 0; i < 30; ++i) {
        Scheduler::Call call(scheduler, std::to_string(t % 3), "", 0);
        Submit(call, std::to_string(i));
        if ((i + t) % 3 == 0) continue;
        EXPECT_EQ(Collect(call, 1).at(0).record, std::to_string(i));
      }
    });
  }
  threads.clear();
  EXPECT_TRUE(Eventually([&] { return scheduler.queued() + scheduler.running() == 0; }));
}

}  // namespace
}  // namespace archd::impl::test
