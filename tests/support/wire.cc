#include "tests/support/wire.h"

#include <grpcpp/grpcpp.h>
#include <grpcpp/support/sync_stream.h>

#include "common/base/toml.h"

namespace archd::impl::test {

Wire::Wire(const Endpoint& endpoint, bool narrow) : token_(endpoint.token) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  if (narrow) {
    arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
    arguments.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 4096);
  }
  arguments.SetMaxReceiveMessageSize(-1);
  if (!endpoint.server_name.empty()) arguments.SetSslTargetNameOverride(endpoint.server_name);
  const auto credentials = endpoint.ca_certificate.empty()
                               ? grpc::InsecureChannelCredentials()
                               : grpc::SslCredentials({endpoint.ca_certificate});
  channel_ = grpc::CreateCustomChannel(ReplaceAll(endpoint.address, "http://", ""), credentials,
                                       arguments);
}

std::move_only_function<Wire::Answer()> Wire::Start(const std::string& method,
                                                    const std::string& request) const {
  struct OpenCall {
    grpc::ClientContext context;
    std::unique_ptr<grpc::ClientReader<grpc::ByteBuffer>> reader;
  };
  auto call = std::make_unique<OpenCall>();
  call->context.set_deadline(std::chrono::system_clock::now() + Seconds(900));
  if (!token_.empty()) call->context.AddMetadata("authorization", "Bearer " + token_);
  if (sends_protocol) call->context.AddMetadata(kProtocolHeader, std::to_string(kProtocol));
  const grpc::Slice bytes(request);
  call->reader.reset(grpc::internal::ClientReaderFactory<grpc::ByteBuffer>::Create(
      channel_.get(), {method.c_str(), grpc::internal::RpcMethod::SERVER_STREAMING}, &call->context,
      grpc::ByteBuffer(&bytes, 1)));
  return [call = std::move(call)] {
    Answer answer;
    grpc::Slice slice;
    for (grpc::ByteBuffer buffer;
         call->reader->Read(&buffer) && buffer.DumpToSingleSlice(&slice).ok();)
      answer.replies.emplace_back(reinterpret_cast<const char*>(slice.begin()), slice.size());
    const grpc::Status status = call->reader->Finish();
    answer.status = status.error_code();
    answer.message = status.error_message();
    return answer;
  };
}

ResolveRequest Wire::Compile(std::string_view text, const Strings& options) {
  return {{FileSet()},
          {{.name = "k.cu", .main = Digest::Of(text), .options = options, .spec = {Target{90}}}}};
}

Outcome Wire::Resolve(std::string_view text, const ResolveRequest& request) const {
  Call(PutBlobsRequest{{{Digest::Of(text), std::string(text)}}});
  const Answer answer = Call(request);
  if (answer.status != 0) return {.failure = {Code::kInvalid, answer.message}};
  return Decode<ResolveReply>(answer.replies.back()).outcomes.at(0);
}

Endpoint EndpointOf(const std::string& config_variable) {
  auto settings = ReadSettings(config_variable.substr(config_variable.find('=') + 1));
  const auto get = [&](const char* key) { return Join(settings[key], ""); };
  return {get("server"), get("token"), get("ca_certificate"), get("server_name")};
}

}  // namespace archd::impl::test
