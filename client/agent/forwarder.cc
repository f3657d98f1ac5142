#include "client/agent/forwarder.h"

#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>
#include <poll.h>

#include "client/agent/private_daemon.h"
#include "common/base/socket.h"
#include "common/model/protocol.h"

namespace archd::impl {
namespace {

// A daemon that is at work speaks every second.
constexpr Millis kLongSilence(1400);

RelayEvent EndOf(const grpc::Status& status, const Endpoint& endpoint) {
  const std::string& text = status.error_message();
  const auto refusal = [&](Code code) {
    return RelayEvent{{}, true, code, Format("{} refuses: {}", endpoint.Describe(), text)};
  };
  switch (status.error_code()) {
    case grpc::OK:
      return {.ended = true};
    case grpc::INVALID_ARGUMENT:
      return refusal(Code::kInvalid);
    case grpc::NOT_FOUND:
      return refusal(Code::kNotFound);
    case grpc::FAILED_PRECONDITION:
      return refusal(Code::kUnsupported);
    case grpc::UNIMPLEMENTED:
      return {
          {},
          true,
          Code::kUnsupported,
          Format("{} does not know this call: it is an older archd, or none", endpoint.Describe())};
    case grpc::UNAUTHENTICATED:
    case grpc::PERMISSION_DENIED:
      return refusal(Code::kDenied);
    case grpc::RESOURCE_EXHAUSTED:
      return refusal(Code::kLimit);
    case grpc::INTERNAL:
      return refusal(Code::kInternal);
    default:
      break;
  }
  if (text.contains("certificate verify failed") || text.contains("is not in peer certificate")) {
    return {{},
            true,
            Code::kDenied,
            Format("the certificate of {} is not one that this client trusts; set ARCHD_CONFIG to "
                   "a file from `archctl token create` on that daemon ({})",
                   endpoint.Describe(), text)};
  }
  return {{},
          true,
          Code::kUnavailable,
          Format("cannot reach {}: {}", endpoint.Describe(),
                 text.substr(text.contains("last error: ") ? text.find("last error: ") + 12 : 0))};
}

// One call, as a stream both ways, which serves for every kind of method.
class GrpcCall {
 public:
  GrpcCall(const std::shared_ptr<grpc::Channel>& channel, const RelayCall& call, const Fd& client,
           Millis patience)
      : client_(client), patience_(patience) {
    if (!call.endpoint.token.empty())
      context_.AddMetadata("authorization", "Bearer " + call.endpoint.token);
    context_.AddMetadata(kProtocolHeader, std::to_string(kProtocol));
    context_.set_initial_metadata_corked(true);
    stream_ = grpc::GenericStub(channel).PrepareCall(&context_, call.method, &queue_);
    stream_->StartCall(nullptr);
    grpc::Slice request(call.request.data(), call.request.size());
    stream_->WriteLast(grpc::ByteBuffer(&request, 1), {}, this);
    Await();
  }

  bool Read(grpc::Slice& reply) {
    grpc::ByteBuffer buffer;
    stream_->Read(&buffer, this);
    return Await() && (buffer.TrySingleSlice(&reply).ok() || buffer.DumpToSingleSlice(&reply).ok());
  }

  grpc::Status Finish() {
    grpc::Status status;
    stream_->Finish(&status, this);
    Await();
    return status;
  }

  void Cancel() { context_.TryCancel(); }
  bool left() const { return left_; }
  bool fell_silent() const { return fell_silent_; }

 private:
  // A client that leaves cancels its call, so that the daemon can drop its jobs.
  bool Await() {
    void* tag = nullptr;
    bool ok = false;
    const auto start = Clock::now();
    while (queue_.AsyncNext(&tag, &ok, std::chrono::system_clock::now() + Millis(100)) ==
           grpc::CompletionQueue::TIMEOUT) {
      pollfd waiting{client_.get(), POLLRDHUP, 0};
      left_ = poll(&waiting, 1, 0) > 0;
      if (!left_ && Millis(MillisSince(start)) < patience_) continue;
      fell_silent_ = fell_silent_ || Clock::now() - start >= kLongSilence;
      Cancel();
    }
    return ok;
  }

  const Fd& client_;
  const Millis patience_;
  bool left_ = false;
  bool fell_silent_ = false;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
};

}  // namespace

Replicas& Forwarder::ReplicasOf(Endpoint endpoint) {
  endpoint.token.clear();
  const std::lock_guard lock(mutex_);
  return replicas_.try_emplace(Encode(endpoint), endpoint).first->second;
}

bool Forwarder::Forward(const RelayCall& relayed, const Fd& client) {
  Endpoint endpoint = relayed.endpoint;
  RelayEvent end;
  // Each gets its turn, and the first another: a kept connection may have died since its last use.
  for (size_t attempt = 0, count = 1; attempt <= count; ++attempt) {
    try {
      if (relayed.endpoint.is_private())
        endpoint.address = "unix:" + EnsurePrivateDaemon(relayed.daemon);
    } catch (const Error& error) {
      return SendFrame(client, Encode(RelayEvent{{}, true, error.code(), error.what()}));
    }
    Replicas& replicas = ReplicasOf(endpoint);
    const std::vector<Replicas::Replica> order = replicas.InOrder();
    count = order.size();
    const Millis patience = attempt + 1 < count && !relayed.once
                                ? std::max(kLongSilence, Millis(relayed.silence_ms / 2))
                                : Millis::max();
    GrpcCall call(order[0].channel, relayed, client, patience);
    bool answered = false;
    for (grpc::Slice reply; call.Read(reply); answered = true) {
      if (!SendFrame(client, Encode(RelayEvent{
                                 {reinterpret_cast<const char*>(reply.begin()), reply.size()}})))
        call.Cancel();
    }
    const grpc::Status status = call.Finish();
    const RelayEvent own = EndOf(status, relayed.endpoint);
    // A wrong certificate at one of a name's addresses says more than silence at another.
    if (answered || end.code != Code::kDenied || own.code != Code::kUnavailable) end = own;
    if (own.code != Code::kUnavailable && status.error_code() != grpc::UNAVAILABLE) break;
    if (status.error_code() != grpc::CANCELLED || call.fell_silent()) replicas.Demote(order[0]);
    // After a partial answer, only the client knows what is left to ask.
    if (answered || call.left() || relayed.once) break;
    if (call.fell_silent()) SendFrame(client, Encode(RelayEvent{.still_trying = true}));
  }
  return SendFrame(client, Encode(end));
}

}  // namespace archd::impl
