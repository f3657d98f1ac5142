#include "client/agent/replicas.h"

#include <grpcpp/create_channel.h>
#include <netdb.h>

#include <random>

namespace archd::impl {
namespace {

constexpr Seconds kNameLife(30);

std::string HostOf(std::string_view address) {
  Consume(address, "http://");
  return ReplaceAll(ReplaceAll(address.substr(0, address.rfind(':')), "[", ""), "]", "");
}

// A name that does not resolve is left to gRPC, which says why.
Strings Targets(const std::string& address) {
  if (std::string_view path = address; Consume(path, "unix:"))
    return {"unix:" + ReplaceAll(ReplaceAll(ReplaceAll(path, "%", "%25"), "?", "%3F"), "#", "%23")};
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(HostOf(address).c_str(), nullptr, &hints, &found) != 0)
    return {"dns:///" + ReplaceAll(address, "http://", "")};
  Strings targets;
  for (const addrinfo* one = found; one != nullptr; one = one->ai_next) {
    std::array<char, NI_MAXHOST> number{};
    getnameinfo(one->ai_addr, one->ai_addrlen, number.data(), number.size(), nullptr, 0,
                NI_NUMERICHOST);
    targets.push_back((one->ai_family == AF_INET6 ? Format("ipv6:[{}]", number.data())
                                                  : Format("ipv4:{}", number.data())) +
                      address.substr(address.rfind(':')));
  }
  freeaddrinfo(found);
  return targets;
}

std::shared_ptr<grpc::Channel> Dial(const Endpoint& endpoint, const Replicas::Replica& replica) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);  // http_proxy is for downloads.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);     // The client retries, and knows what is left.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  std::string_view authority = replica.address;
  if (authority.starts_with("unix:") || Consume(authority, "http://")) {
    arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY,
                        authority.starts_with("unix:") ? "localhost" : std::string(authority));
    return grpc::CreateCustomChannel(replica.target, grpc::InsecureChannelCredentials(), arguments);
  }
  arguments.SetSslTargetNameOverride(endpoint.server_name.empty() ? replica.address
                                                                  : endpoint.server_name);
  return grpc::CreateCustomChannel(replica.target, grpc::SslCredentials({endpoint.ca_certificate}),
                                   arguments);
}

}  // namespace

void Replicas::Resolve() {
  const std::vector<Replica> old = std::exchange(replicas_, {});
  for (const std::string& address : endpoint_.Addresses()) {
    for (const std::string& target : Targets(address)) replicas_.push_back({address, target});
  }
  std::ranges::shuffle(replicas_, std::random_device());
  const auto place = [&](const Replica& one) {
    return std::ranges::find(old, one.target, &Replica::target);
  };
  std::ranges::stable_sort(replicas_, {}, place);
  for (Replica& replica : replicas_) {
    if (place(replica) != old.end()) replica.channel = place(replica)->channel;
  }
  resolved_until_ = Clock::now() + kNameLife;
}

std::vector<Replicas::Replica> Replicas::InOrder() {
  const std::lock_guard lock(mutex_);
  if (Clock::now() >= resolved_until_) Resolve();
  for (Replica& replica : replicas_) {
    if (!replica.channel) replica.channel = Dial(endpoint_, replica);
  }
  return replicas_;
}

void Replicas::Demote(const Replica& replica) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(replicas_, replica.channel, &Replica::channel);
  if (found == replicas_.end()) return;  // Another call has done it.
  found->channel = nullptr;
  std::rotate(found, found + 1, replicas_.end());
  resolved_until_ = {};
}

}  // namespace archd::impl
