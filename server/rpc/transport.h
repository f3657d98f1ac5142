// Serves gRPC methods as bytes in and bytes out, on a few threads however many calls are open.
//
// This uses gRPC's completion queues. Its callback API is no better here, and in gRPC 1.51 its
// threads sleep for 100 ms after each idle second, which a first request would have to wait out.
#pragma once

#include <grpcpp/grpcpp.h>
#include <grpcpp/support/async_stream.h>
#include <grpcpp/support/async_unary_call.h>

#include <condition_variable>
#include <mutex>

#include "common/base/pool.h"

namespace archd::impl {

// The server's side of one call. It is destroyed when the call ends or the client leaves.
class Responder {
 public:
  // With neither, the call sleeps until it is woken, or for a second.
  struct Step {
    std::optional<grpc::ByteBuffer> reply;
    std::optional<grpc::Status> status;  // Ends the call.
  };

  virtual ~Responder() = default;
  // Must not wait. It is called again once the client has room for the next reply. With `overdue`,
  // the client has heard nothing for a second.
  virtual Step Next(bool overdue) = 0;
};

class Transport {
 public:
  using Handler = std::function<std::unique_ptr<Responder>(const grpc::ServerContext& context,
                                                           grpc::Slice request, Wake wake)>;
  using Stream = grpc::ServerAsyncWriter<grpc::ByteBuffer>;
  using Unary = grpc::ServerAsyncResponseWriter<grpc::ByteBuffer>;
  // Asks gRPC for the next call of a method, through the generated Request function.
  template <class Writer>
  using Acceptor = std::function<void(grpc::ServerContext*, grpc::ByteBuffer*, Writer*,
                                      grpc::ServerCompletionQueue*, void* tag)>;

  explicit Transport(grpc::ServerBuilder& builder) : queue_(builder.AddCompletionQueue()) {}
  // The server must have been shut down.
  ~Transport();

  // These are for a server that has started. `Writer` is Stream or Unary.
  template <class Writer>
  void Serve(Acceptor<Writer> accept, Handler handler);
  void Start();

 private:
  template <class Writer>
  class ServerCall;

  void Poll();

  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::atomic<size_t> open_calls_ = 0;  // With those that wait to be accepted.
  std::mutex mutex_;
  int pollers_ = 0;
  std::vector<std::condition_variable*> resting_;  // The last to rest is the first to go on.
  std::vector<std::jthread> threads_;
};

}  // namespace archd::impl
