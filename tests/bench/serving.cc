// Hits, against a gRPC server that does nothing but return the same bytes.
#include <absl/synchronization/mutex.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/codegen/method_handler.h>

#include <random>

#include "common/base/resources.h"
#include "common/base/socket.h"
#include "common/model/keys.h"
#include "common/model/record.h"
#include "server/store/store.h"
#include "server/toolkit/identity.h"
#include "tests/bench/bench.h"
#include "tests/support/wire.h"

namespace archd::impl::test {
namespace {

constexpr size_t kBatch = 100;

class BareService : public grpc::Service {
 public:
  explicit BareService(const std::string& reply) : reply_(reply) {
    using grpc::ByteBuffer;
    AddMethod(new grpc::internal::RpcServiceMethod(
        ResolveRequest::kMethod, grpc::internal::RpcMethod::NORMAL_RPC,
        new grpc::internal::RpcMethodHandler<BareService, ByteBuffer, ByteBuffer>(
            [](BareService* self, grpc::ServerContext* /*context*/, const ByteBuffer* /*request*/,
               ByteBuffer* response) {
              *response = ByteBuffer(&self->reply_, 1);
              return grpc::Status::OK;
            },
            this)));
  }

 private:
  grpc::Slice reply_;
};

Action Numbered(uint64_t number) {
  return Wire::Compile("", {Format("--define-macro=SALT={}", number)}).actions[0];
}

class Asker {
 public:
  Asker(const std::string& address, uint64_t stored) : wire_({address}), stored_(stored) {}

  // Microseconds for one call, of variants chosen at random.
  double Ask(size_t count) {
    ResolveRequest request{{FileSet()}};
    while (request.actions.size() < count) request.actions.push_back(Numbered(random_() % stored_));
    const std::string bytes = Encode(request);
    Wire::Answer answer;
    const double elapsed = MillisOf([&] { answer = wire_.Call(ResolveRequest::kMethod, bytes); });
    if (Decode<ResolveReply>(answer.replies.at(0)).outcomes.at(0).record.empty())
      Fail(Code::kInternal, "not a hit");
    return 1000 * elapsed;
  }
  void Sample(Samples& samples, size_t calls, size_t count = 1) {
    while (calls-- > 0) samples.push_back(Ask(count));
  }

 private:
  Wire wire_;
  uint64_t stored_;
  std::minstd_rand random_;
};

}  // namespace

void FillStore(const std::string& folder, Result result, uint64_t count) {
  const Digest toolkit = ToolkitIdentity(FindToolkitFiles({CudaPath()}), "").digest();
  Store store(folder, UINT64_MAX, [](const std::string& /*name_space*/) { return 0; });
  for (uint64_t number = 0; number < count; ++number) {
    result.source = SourceDigest(Numbered(number), FileSetDigest({}));
    const Digest key =
        VariantKey(kDefaultNamespace, result.source, {Target{90}, Target{90}}, toolkit);
    store.Put({std::string(kDefaultNamespace), EntryKind::kVariants, key},
              SealRecord(key, 0, Encode(result), Packing::kZstd), {"k.cu"});
  }
}

void ServeBare(const std::string& socket, const std::string& reply_path) {
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);  // As archd does.
  BareService service(ReadFile(reply_path));
  grpc::ServerBuilder builder;
  builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, 16);
  builder.AddListeningPort("unix:" + socket, grpc::InsecureServerCredentials())
      .RegisterService(&service)
      .BuildAndStart()
      ->Wait();
}

void BenchServing() {
  const World world;
  Daemon daemon(world.Path("daemon"), {"--precompiled-size", "0"});
  daemon.Use();
  const std::string text = ReadFile(KernelPath("cub_sort"));
  const Outcome real = Wire({daemon.address()}).Resolve(text, Wire::Compile(text));
  const Process bare({Program("libexec/archd-bench"), "bare", world.Path("bare"),
                      world.Write("reply", Encode(ResolveReply{1, {real}}))});
  Eventually([&] { return static_cast<bool>(ConnectSocket(world.Path("bare"))); });

  Heading(Format("Hits of {} on a Unix socket, microseconds", FormatSize(real.record.size())),
          {"Stored", "Bare gRPC", "One hit", "vs bare", "Batched, each", "vs bare", "p99, idle",
           "p99, all cores compiling", "vs idle"});
  for (const uint64_t stored : {100, 100'000}) {
    daemon.Stop();
    FillStore(daemon.store() + "/cache", Decode<Result>(BodyOf(real.record)), stored);
    daemon.Start();
    daemon.Settle();
    Asker ours(daemon.address(), stored);
    Asker theirs("unix:" + world.Path("bare"), stored);
    Samples single;
    Samples floor;
    Samples batched;
    for (int turn = 0; turn < 40; ++turn) {
      ours.Sample(single, 500);
      theirs.Sample(floor, 500);
      ours.Sample(batched, 5, kBatch);
    }
    Strings command = {Program("bin/archctl"), "build", "--arch", "sm_90",
                       Format("-DSALT={}", stored)};
    for (unsigned i = 0; i < 30 * AvailableCores(); ++i)
      command.push_back(world.Write(Format("k{}.cu", i), text));
    const Process load(command);
    Eventually([&] { return daemon.Count("running") == AvailableCores(); });
    Samples busy;
    ours.Sample(busy, single.size());
    if (daemon.Count("queued") == 0) Fail(Code::kInternal, "the compiles ended too soon");
    const double each = Median(batched) / kBatch;
    Row({std::to_string(stored), Number(Median(floor)), Number(Median(single)),
         Times(Median(single) / Median(floor)) + " the time", Number(each),
         Times(Median(floor) / each) + " the rate", Number(Percentile(single, 0.99)),
         Number(Percentile(busy, 0.99)), Times(Percentile(busy, 0.99) / Percentile(single, 0.99))});
  }
}

}  // namespace archd::impl::test
