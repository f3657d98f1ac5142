#include "client/agent/forwarder.h"

#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>
#include <poll.h>

#include "client/agent/private_daemon.h"
#include "common/base/socket.h"

namespace archd::impl {
namespace {

std::shared_ptr<grpc::Channel> Dial(const Endpoint& endpoint) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY,
                   0);                           // http_proxy is set for downloads, not for this.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);  // The client retries, and knows what is left.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  const std::string address = endpoint.is_private() ? "unix:" + PrivateSocket() : endpoint.address;
  std::string_view rest = address;
  if (Consume(rest, "unix:")) {
    arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, "localhost");
    return grpc::CreateCustomChannel(
        "unix:" + ReplaceAll(ReplaceAll(ReplaceAll(rest, "%", "%25"), "?", "%3F"), "#", "%23"),
        grpc::InsecureChannelCredentials(), arguments);
  }
  if (Consume(rest, "http://")) {
    return grpc::CreateCustomChannel(Format("dns:///{}", rest), grpc::InsecureChannelCredentials(),
                                     arguments);
  }
  if (!endpoint.server_name.empty()) arguments.SetSslTargetNameOverride(endpoint.server_name);
  return grpc::CreateCustomChannel("dns:///" + address,
                                   grpc::SslCredentials({endpoint.ca_certificate}), arguments);
}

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
    case grpc::UNIMPLEMENTED:
      return refusal(Code::kUnsupported);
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
  if (Contains(text, "certificate verify failed") || Contains(text, "is not in peer certificate")) {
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
                 text.substr(Contains(text, "last error: ") ? text.find("last error: ") + 12 : 0))};
}

// One call, as a stream both ways, which serves for every kind of method.
class Call {
 public:
  Call(const std::shared_ptr<grpc::Channel>& channel, const RelayCall& call, const Fd& client)
      : client_(client) {
    if (!call.endpoint.token.empty())
      context_.AddMetadata("authorization", "Bearer " + call.endpoint.token);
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

 private:
  // A client that leaves cancels its call, so that the daemon can drop its jobs.
  bool Await() {
    void* tag = nullptr;
    bool ok = false;
    while (queue_.AsyncNext(&tag, &ok, std::chrono::system_clock::now() + Millis(200)) ==
           grpc::CompletionQueue::TIMEOUT) {
      if (pollfd waiting{client_.get(), POLLRDHUP, 0}; poll(&waiting, 1, 0) > 0) Cancel();
    }
    return ok;
  }

  const Fd& client_;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
};

}  // namespace

std::shared_ptr<grpc::Channel> Forwarder::ChannelTo(const Endpoint& endpoint) {
  const std::lock_guard lock(mutex_);
  auto& channel = channels_[Encode(
      Endpoint{endpoint.address, {}, endpoint.ca_certificate, endpoint.server_name})];
  if (!channel) channel = Dial(endpoint);
  return channel;
}

void Forwarder::Forget(const std::shared_ptr<grpc::Channel>& channel) {
  const std::lock_guard lock(mutex_);
  std::erase_if(channels_, [&](const auto& entry) { return entry.second == channel; });
}

bool Forwarder::Forward(const RelayCall& relayed, const Fd& client) {
  RelayEvent end;
  // A kept connection may have died since its last use, so one silent failure earns a fresh one.
  for (int attempt = 0; attempt < 2; ++attempt) {
    try {
      if (relayed.endpoint.is_private()) EnsurePrivateDaemon();
    } catch (const Error& error) {
      return SendFrame(client, Encode(RelayEvent{{}, true, error.code(), error.what()}));
    }
    const auto channel = ChannelTo(relayed.endpoint);
    Call call(channel, relayed, client);
    bool answered = false;
    for (grpc::Slice reply; call.Read(reply); answered = true) {
      if (!SendFrame(client, Encode(RelayEvent{
                                 {reinterpret_cast<const char*>(reply.begin()), reply.size()}})))
        call.Cancel();
    }
    const grpc::Status status = call.Finish();
    end = EndOf(status, relayed.endpoint);
    if (end.code != Code::kUnavailable && status.error_code() != grpc::UNAVAILABLE) break;
    Forget(channel);  // A new one connects at once; this one would back off.
    if (answered || status.error_code() == grpc::CANCELLED) break;
  }
  return SendFrame(client, Encode(end));
}

}  // namespace archd::impl
