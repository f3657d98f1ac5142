#include "server/rpc/service.h"

#include "server/resolve/warm.h"
#include "server/rpc/stream.h"

namespace archd::impl {
namespace {

grpc::StatusCode StatusCodeOf(Code code, bool authenticated) {
  switch (code) {
    case Code::kInvalid:
      return grpc::INVALID_ARGUMENT;
    case Code::kUnsupported:
      return grpc::FAILED_PRECONDITION;
    case Code::kNotFound:
      return grpc::NOT_FOUND;
    case Code::kUnavailable:
      return grpc::UNAVAILABLE;
    case Code::kDenied:
      return authenticated ? grpc::PERMISSION_DENIED : grpc::UNAUTHENTICATED;
    case Code::kLimit:
      return grpc::RESOURCE_EXHAUSTED;
    default:
      return grpc::INTERNAL;
  }
}

}  // namespace

class Services::Service : public grpc::Service {
 public:
  template <class Request>
  using Handler =
      std::function<void(const Caller&, Request, const Sink<typename Request::Reply>&, LogFields&)>;

  explicit Service(Services& owner) : owner_(owner) {}

  template <class Request>
  void Add(const Handler<Request>& handler) {
    AddRaw(Request::kMethod, [handler](const Caller& caller, std::string_view bytes,
                                       ReplyStream& stream, LogFields& log) {
      handler(
          caller, Decode<Request>(bytes),
          [&](const typename Request::Reply& reply, bool last) {
            return stream.Write(Encode(reply), last);
          },
          log);
    });
  }

  template <class Request>
  void AddUnary(
      const std::function<typename Request::Reply(const Caller&, const Request&)>& answer) {
    Add<Request>([answer](const Caller& caller, const Request& request, const auto& sink,
                          LogFields& /*log*/) { sink(answer(caller, request), true); });
  }

 private:
  using RawHandler = std::function<void(const Caller&, std::string_view, ReplyStream&, LogFields&)>;

  void AddRaw(const char* method, const RawHandler& handler) {
    AddMethod(NewStreamMethod(
        method, [this, method, handler](const grpc::ServerContextBase& context,
                                        std::string_view request, ReplyStream& stream) {
          Handle(method, handler, context, request, stream);
        }));
  }

  Caller Identify(const grpc::ServerContextBase& context, const std::string& peer) const {
    const Tokens& tokens = owner_.daemon_.tokens();
    const auto header = context.client_metadata().find("authorization");
    std::string_view token;
    if (header != context.client_metadata().end())
      token = {header->second.data(), header->second.size()};
    Consume(token, "Bearer ");
    // A proxy may pass on a header of its own.
    if (token.starts_with("archd.") || (!token.empty() && !owner_.trust_tcp_))
      return tokens.Authenticate(token);
    if (peer.starts_with("unix:")) return tokens.Trusted(Caller::kOwnerName, Role::kAdmin);
    if (owner_.trust_tcp_) return tokens.Trusted("(proxy)", owner_.daemon_.proxy_role());
    Fail(Code::kDenied,
         "a token is needed; set ARCHD_CONFIG to a file from `archctl token create`");
  }

  void Handle(const char* method, const RawHandler& handler, const grpc::ServerContextBase& context,
              std::string_view request, ReplyStream& stream) {
    if (owner_.refusing_) return stream.Finish({grpc::UNAVAILABLE, "the daemon is stopping"});
    const auto start = Clock::now();
    ++owner_.active_calls_;
    owner_.daemon_.metrics().CountRequest();
    const std::string peer = context.peer();
    LogFields log;
    log.reserve(12);
    log.emplace_back("method", std::string(NameOf(method)));
    log.emplace_back("peer", peer);
    grpc::Status status;
    bool authenticated = false;
    try {
      Caller caller = Identify(context, peer);
      authenticated = true;
      caller.host = peer.substr(0, peer.rfind(':'));
      log.emplace_back("token", caller.name);
      log.emplace_back("namespace", caller.space.name);
      handler(caller, request, stream, log);
    } catch (const std::exception& error) {
      // A status travels as metadata, which has a small limit.
      status = {StatusCodeOf(AsError(error).code(), authenticated),
                std::string(error.what()).substr(0, 2000)};
      log.emplace_back("error", status.error_message());
    }
    if (!status.ok()) owner_.daemon_.metrics().CountRefusal();
    stream.Finish(status);
    owner_.last_call_ = Clock::now();
    --owner_.active_calls_;
    log.emplace_back("us",
                     static_cast<uint64_t>((Clock::now() - start) / std::chrono::microseconds(1)));
    owner_.log_.Add(std::move(log));
  }

  Services& owner_;
};

Services::Services(Daemon& daemon, bool trust_tcp)
    : daemon_(daemon),
      trust_tcp_(trust_tcp),
      cache_(std::make_unique<Service>(*this)),
      admin_(std::make_unique<Service>(*this)) {
  cache_->Add<ResolveRequest>(
      [this](const Caller& caller, ResolveRequest request, const auto& sink, LogFields& log) {
        log.emplace_back("actions", request.actions.size());
        if (!request.actions.empty())
          log.emplace_back("source", request.actions[0].name.substr(0, 200));
        const Resolver::Tally tally = daemon_.resolver().Resolve(caller, std::move(request), sink);
        log.insert(log.end(),
                   {{"hits", tally.hits}, {"compiled", tally.compiled}, {"failed", tally.failed}});
      });
  cache_->AddUnary<PutBlobsRequest>([this](const Caller& caller, const PutBlobsRequest& request) {
    daemon_.resolver().PutBlobs(caller, request);
    return Empty();
  });
  cache_->Add<LookupRequest>([this](const Caller& caller, const LookupRequest& request,
                                    const auto& sink, LogFields& /*log*/) {
    const auto toolkits = daemon_.toolkits().Known();
    daemon_.exchange().Lookup(caller, request,
                              toolkits ? daemon_.purges().Epoch(*toolkits, caller.space) : 0, sink);
  });
  cache_->AddUnary<PublishRequest>([this](const Caller& caller, const PublishRequest& request) {
    daemon_.exchange().Publish(caller, request);
    return Empty();
  });
  cache_->AddUnary<DescribeRequest>(
      [this](const Caller& caller, const DescribeRequest& /*request*/) {
        return daemon_.GetStatus([] {}, caller.space).description;
      });
  cache_->Add<WarmRequest>([this](const Caller& caller, const WarmRequest& request,
                                  const auto& sink, LogFields& /*log*/) {
    Warm(daemon_.resolver(), daemon_.store(), daemon_.jobs(), caller, request, sink);
  });

  admin_->AddUnary<CreateTokenRequest>(
      [this](const Caller& caller, const CreateTokenRequest& request) {
        Credentials credentials = offered_.get();
        credentials.token = daemon_.tokens().Create(caller, request.token);
        return credentials;
      });
  admin_->AddUnary<ListTokensRequest>(
      [this](const Caller& caller, const ListTokensRequest& /*request*/) {
        return TokenList{daemon_.tokens().List(caller)};
      });
  admin_->AddUnary<RevokeTokenRequest>(
      [this](const Caller& caller, const RevokeTokenRequest& request) {
        daemon_.tokens().Revoke(caller, request.name);
        return Empty();
      });
  admin_->AddUnary<PurgeRequest>([this](const Caller& caller, const PurgeRequest& request) {
    PurgeReply reply = daemon_.purges().Purge(caller, request);
    reply.epoch = daemon_.purges().Epoch(*daemon_.toolkits().Current(), caller.space);
    return reply;
  });
}

Services::~Services() = default;

void Services::Register(grpc::ServerBuilder& builder) {
  builder.RegisterService(cache_.get()).RegisterService(admin_.get());
}

Millis Services::IdleTime() const {
  return Millis(active_calls_ > 0 ? 0 : MillisSince(last_call_));
}

}  // namespace archd::impl
