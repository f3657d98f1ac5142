#include "server/rpc/server.h"

#include <absl/synchronization/mutex.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/health_check_service_interface.h>

#include <thread>

#include "common/base/locations.h"
#include "common/model/limits.h"
#include "server/rpc/service.h"

namespace archd::impl {
namespace {

constexpr Seconds kLastReplyTime(1);

std::string Advertised(const std::string& address) {
  const size_t colon = address.rfind(':');
  const std::string host = address.substr(0, colon);
  return host == "0.0.0.0" || host == "[::]" ? HostName() + address.substr(colon) : address;
}

}  // namespace

class RpcServer::Impl {
 public:
  Impl(Daemon& daemon, const Options& options) {
    gpr_set_log_function(
        [](gpr_log_func_args* entry) { Log(Level::kWarn, "grpc", {{"message", entry->message}}); });
    // Distributions build Abseil with this debugging aid on, which costs at every lock.
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    builder.SetMaxReceiveMessageSize(limits::kRequestBytes);
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT,
                               0);  // Or a second daemon would share the port.
    // Clients that vanish must not hold their queued jobs.
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
    // A request is read before its token is checked, so strangers' bytes need a bound.
    builder.SetResourceQuota(grpc::ResourceQuota().Resize(size_t{2} << 30));
    services.emplace(daemon, options.certificate == nullptr && !options.tcp_addresses.empty(),
                     builder);

    for (const std::string& path : options.sockets) {
      addresses.push_back("unix:" + path);
      builder.AddListeningPort(addresses.back(), grpc::InsecureServerCredentials());
    }
    std::shared_ptr<grpc::ServerCredentials> credentials = grpc::InsecureServerCredentials();
    Credentials offered;
    if (const Certificate* certificate = options.certificate) {
      grpc::SslServerCredentialsOptions tls;
      tls.pem_key_cert_pairs.push_back({certificate->key, certificate->chain});
      credentials = grpc::SslServerCredentials(tls);
      offered = {.ca_certificate = certificate->authority, .server_name = certificate->server_name};
    }
    std::vector<int> ports(options.tcp_addresses.size());
    for (size_t i = 0; i < ports.size(); ++i)
      builder.AddListeningPort(options.tcp_addresses[i], credentials, &ports[i]);
    server = builder.BuildAndStart();
    if (!server) {
      Append(addresses, options.tcp_addresses);
      Fail(Code::kInvalid, "cannot listen on {}; is the address in use, or not this host's?",
           Join(addresses, " and "));
    }
    for (size_t i = 0; i < ports.size(); ++i) {
      const std::string& given = options.tcp_addresses[i];
      addresses.push_back(Format("{}:{}", given.substr(0, given.rfind(':')), ports[i]));
      if (i == 0)
        offered.address =
            (options.certificate == nullptr ? "http://" : "") + Advertised(addresses.back());
    }
    if (!options.advertise.empty()) offered.address = options.advertise;
    services->Start(offered);
  }

  std::optional<Services> services;
  Strings addresses;
  std::unique_ptr<grpc::Server> server;
};

RpcServer::RpcServer(Daemon& daemon, const Options& options)
    : impl_(std::make_unique<Impl>(daemon, options)) {}

RpcServer::~RpcServer() { Drain(Clock::now()); }

const Strings& RpcServer::addresses() const { return impl_->addresses; }

Millis RpcServer::IdleTime() const { return impl_->services->IdleTime(); }

void RpcServer::Drain(Deadline deadline) {
  impl_->server->GetHealthCheckService()->SetServingStatus(false);
  // gRPC's own draining also waits for idle clients, and for long on those that have vanished.
  impl_->services->RefuseCalls();
  while (IdleTime() == Millis(0) && Clock::now() < deadline) std::this_thread::sleep_for(Millis(5));
  impl_->server->Shutdown(std::chrono::system_clock::now() +
                          (Clock::now() < deadline ? kLastReplyTime : Seconds(0)));
}

}  // namespace archd::impl
