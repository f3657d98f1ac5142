#include "server/rpc/transport.h"

#include <grpcpp/alarm.h>

#include "common/base/clock.h"
#include "common/base/resources.h"

namespace archd::impl {
namespace {

constexpr Seconds kKeepAlive(1);

// A call has one operation under way at a time, whose tag is the call.
class Tag {
 public:
  virtual ~Tag() = default;
  void Complete(bool ok) {
    const State completed = state_;
    OnCompleted(completed, ok);
  }

 protected:
  enum class State { kAccepting, kSleeping, kWriting, kFinishing };

  virtual void OnCompleted(State completed, bool ok) = 0;

  // Set just before each operation, and read first after it, so that ThreadSanitizer sees the
  // hand-over between threads too.
  std::atomic<State> state_;
};

// A sleep that another thread can cut short, also before it begins.
class Timer {
 public:
  void Sleep(grpc::CompletionQueue* queue, Millis longest, Tag* tag) {
    const std::lock_guard lock(mutex_);
    if (!alarm_) alarm_.emplace();
    using std::chrono::system_clock;
    alarm_->Set(queue, woken_ ? system_clock::time_point() : system_clock::now() + longest, tag);
    sleeping_ = !woken_;
  }

  void Wake() {
    const std::lock_guard lock(mutex_);
    woken_ = true;
    if (std::exchange(sleeping_, false)) alarm_->Cancel();
  }

  // Before a look at what the waker changes.
  void Reset() {
    const std::lock_guard lock(mutex_);
    woken_ = sleeping_ = false;
  }

 private:
  std::mutex mutex_;
  std::optional<grpc::Alarm> alarm_;
  bool woken_ = false;
  bool sleeping_ = false;
};

size_t ThreadCount() { return std::clamp<size_t>(size_t{2} * AvailableCores(), 4, 16); }

}  // namespace

// Owns itself.
template <class Writer>
class Transport::ServerCall : public Tag {
 public:
  struct Method {
    Acceptor<Writer> accept;
    Handler handler;
  };

  static void Await(Transport& transport, std::shared_ptr<const Method> method) {
    auto* call = new ServerCall(transport, std::move(method));
    call->state_ = State::kAccepting;
    call->method_->accept(&call->context_, &call->request_, &call->writer_, transport.queue_.get(),
                          static_cast<Tag*>(call));
  }

 private:
  void OnCompleted(State completed, bool ok) override {
    if (completed == State::kFinishing || (!ok && completed != State::kSleeping)) {
      std::atomic<size_t>& open_calls = transport_.open_calls_;
      delete this;
      --open_calls;
      return;
    }
    if (completed == State::kAccepting) Begin();
    if (completed != State::kSleeping) keep_alive_due_ = Clock::now() + kKeepAlive;
    timer_->Reset();
    const Clock::time_point now = Clock::now();
    const bool overdue = now >= keep_alive_due_;
    if (overdue) keep_alive_due_ = now + kKeepAlive;
    const Responder::Step step = responder_->Next(overdue);
    // Once an operation has started, another thread may complete it and delete this.
    if (step.reply || step.status) return Send(step);
    const std::shared_ptr<Timer> timer = timer_;
    state_ = State::kSleeping;
    timer->Sleep(transport_.queue_.get(), std::chrono::ceil<Millis>(keep_alive_due_ - now), this);
  }

  ServerCall(Transport& transport, std::shared_ptr<const Method> method)
      : transport_(transport), method_(std::move(method)) {
    ++transport_.open_calls_;
  }

  void Begin() {
    Await(transport_, method_);
    grpc::Slice request;
    if (!request_.TrySingleSlice(&request).ok()) std::ignore = request_.DumpToSingleSlice(&request);
    request_.Clear();
    responder_ =
        method_->handler(context_, std::move(request), [timer = timer_] { timer->Wake(); });
  }

  // A last reply and its status leave in one packet.
  void Send(const Responder::Step& step) {
    Tag* const tag = this;
    state_ = step.status ? State::kFinishing : State::kWriting;
    if constexpr (std::is_same_v<Writer, Unary>) {
      step.reply ? writer_.Finish(*step.reply, *step.status, tag)
                 : writer_.FinishWithError(*step.status, tag);
    } else if (!step.status) {
      writer_.Write(*step.reply, tag);
    } else {
      step.reply ? writer_.WriteAndFinish(*step.reply, {}, *step.status, tag)
                 : writer_.Finish(*step.status, tag);
    }
  }

  Transport& transport_;
  const std::shared_ptr<const Method> method_;
  grpc::ServerContext context_;
  grpc::ByteBuffer request_;
  Writer writer_{&context_};
  const std::shared_ptr<Timer> timer_ = std::make_shared<Timer>();
  std::unique_ptr<Responder> responder_;
  Deadline keep_alive_due_;
};

template <class Writer>
void Transport::Serve(Acceptor<Writer> accept, Handler handler) {
  using Method = ServerCall<Writer>::Method;
  const auto method = std::make_shared<const Method>(Method{std::move(accept), std::move(handler)});
  for (size_t i = 0; i < ThreadCount(); ++i) ServerCall<Writer>::Await(*this, method);
}
template void Transport::Serve<Transport::Stream>(Acceptor<Stream>, Handler);
template void Transport::Serve<Transport::Unary>(Acceptor<Unary>, Handler);

void Transport::Start() {
  threads_.resize(ThreadCount());
  for (std::jthread& thread : threads_) thread = std::jthread([this] { Poll(); });
}

// gRPC hands the turn to poll from one waiting thread to the next, so with many of them each call
// meets a cold core. Only a few wait there. The others rest until those are all busy.
void Transport::Poll() {
  constexpr int kMaxPollers = 2;
  std::condition_variable needed;
  void* tag = nullptr;
  for (bool ok = false;; static_cast<Tag*>(tag)->Complete(ok)) {
    std::unique_lock lock(mutex_);
    if (pollers_ < kMaxPollers) {
      ++pollers_;
    } else {
      resting_.push_back(&needed);
      needed.wait(lock, [&] { return !std::ranges::contains(resting_, &needed); });
    }
    lock.unlock();
    const bool open = queue_->Next(&tag, &ok);
    lock.lock();
    if ((pollers_ == 1 || !open) && !resting_.empty()) {  // That one takes this one's place.
      resting_.back()->notify_one();
      resting_.pop_back();
    } else {
      --pollers_;
    }
    if (!open) return;
  }
}

Transport::~Transport() {
  // No operation may start on a queue that is shut down.
  while (open_calls_ != 0) std::this_thread::sleep_for(Millis(1));
  queue_->Shutdown();
  Poll();
}

}  // namespace archd::impl
