#include "server/rpc/stream.h"

#include <grpc/byte_buffer_reader.h>

#include <array>
#include <utility>

namespace archd::impl {
namespace {

class Handler : public grpc::internal::MethodHandler {
 public:
  explicit Handler(StreamHandler handler) : handler_(std::move(handler)) {}

  void* Deserialize(grpc_call* /*call*/, grpc_byte_buffer* request, grpc::Status* /*status*/,
                    void** /*data*/) override {
    return request;
  }

  void RunHandler(const HandlerParameter& parameter) override {
    auto* buffer = static_cast<grpc_byte_buffer*>(parameter.request);
    ReplyStream stream(*parameter.call);
    grpc_byte_buffer_reader reader;
    if (buffer == nullptr || grpc_byte_buffer_reader_init(&reader, buffer) == 0) {
      grpc_byte_buffer_destroy(buffer);
      return stream.Finish({grpc::INVALID_ARGUMENT, "the call has no request"});
    }
    const grpc::Slice request(grpc_byte_buffer_reader_readall(&reader), grpc::Slice::STEAL_REF);
    grpc_byte_buffer_reader_destroy(&reader);
    grpc_byte_buffer_destroy(buffer);
    handler_(*parameter.server_context,
             {reinterpret_cast<const char*>(request.begin()), request.size()}, stream);
  }

 private:
  StreamHandler handler_;
};

grpc_byte_buffer* ToBuffer(std::string bytes) {
  auto* owned = new std::string(std::move(bytes));
  grpc_slice slice = grpc_slice_new_with_user_data(
      owned->data(), owned->size(), [](void* string) { delete static_cast<std::string*>(string); },
      owned);
  grpc_byte_buffer* buffer = grpc_raw_byte_buffer_create(&slice, 1);
  grpc_slice_unref(slice);
  return buffer;
}

}  // namespace

bool ReplyStream::Send(std::string* bytes, const grpc::Status* status) {
  if (finished_) return false;
  finished_ = status != nullptr;
  std::array<grpc_op, 3> steps{};
  size_t count = 0;
  if (!std::exchange(started_, true)) steps[count++].op = GRPC_OP_SEND_INITIAL_METADATA;
  grpc_byte_buffer* message = bytes != nullptr ? ToBuffer(std::move(*bytes)) : nullptr;
  if (message != nullptr) {
    steps[count].op = GRPC_OP_SEND_MESSAGE;
    steps[count++].data.send_message.send_message = message;
  }
  grpc_slice details =
      grpc_slice_from_copied_string(status != nullptr ? status->error_message().c_str() : "");
  if (status != nullptr) {
    steps[count].op = GRPC_OP_SEND_STATUS_FROM_SERVER;
    steps[count].data.send_status_from_server.status =
        static_cast<grpc_status_code>(status->error_code());
    steps[count++].data.send_status_from_server.status_details = status->ok() ? nullptr : &details;
  }
  const bool sent =
      grpc_call_start_batch(call_.call(), steps.data(), count, this, nullptr) == GRPC_CALL_OK &&
      grpc_completion_queue_pluck(call_.cq()->cq(), this, gpr_inf_future(GPR_CLOCK_REALTIME),
                                  nullptr)
              .success != 0;
  grpc_slice_unref(details);
  grpc_byte_buffer_destroy(message);
  return sent;
}

grpc::internal::RpcServiceMethod* NewStreamMethod(const char* name, StreamHandler handler) {
  return new grpc::internal::RpcServiceMethod(name, grpc::internal::RpcMethod::SERVER_STREAMING,
                                              new Handler(std::move(handler)));
}

}  // namespace archd::impl
