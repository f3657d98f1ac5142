// A gRPC method as bytes in, and a stream of bytes out.
#pragma once

#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/service_type.h>

#include <functional>

namespace archd::impl {

// grpc::ServerWriter sends the last message and the status in two steps, after the handler has
// returned. This sends them in one, at once, so that a hit does not wait for the rest.
class ReplyStream {
 public:
  explicit ReplyStream(const grpc::internal::Call& call) : call_(call) {}

  // False once the client is gone. With `last`, the call ends well.
  bool Write(std::string bytes, bool last) {
    return Send(&bytes, last ? &grpc::Status::OK : nullptr);
  }
  // Does nothing if the call has ended.
  void Finish(const grpc::Status& status) { Send(nullptr, &status); }

 private:
  bool Send(std::string* bytes, const grpc::Status* status);

  const grpc::internal::Call& call_;
  bool started_ = false;
  bool finished_ = false;
};

// It must finish the stream.
using StreamHandler =
    std::function<void(const grpc::ServerContextBase&, std::string_view request, ReplyStream&)>;

// For grpc::Service::AddMethod, which takes ownership. A single reply looks the same on the wire as
// a stream of one, so this serves every method.
grpc::internal::RpcServiceMethod* NewStreamMethod(const char* name, StreamHandler handler);

}  // namespace archd::impl
