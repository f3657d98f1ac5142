#include "server/rpc/service.h"

#include "archd/v1/archd.grpc.pb.h"
#include "common/base/locations.h"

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

std::string_view HeaderOf(const grpc::ServerContext& context, const char* name) {
  const auto header = context.client_metadata().find(name);
  if (header == context.client_metadata().end()) return {};
  return {header->second.data(), header->second.size()};
}

std::string TokenOf(const grpc::ServerContext& context) {
  std::string_view token = HeaderOf(context, "authorization");
  Consume(token, "Bearer ");
  return std::string(token);
}

template <class Request>
constexpr uint64_t OldestProtocolFor() {
  if constexpr (requires { Request::kOldestProtocol; }) return Request::kOldestProtocol;
  return 1;
}

// A generated Request function of `service`, as the transport calls it.
auto Bind(auto& service, auto accept) {
  return [&service, accept](auto* context, auto* request, auto* writer, auto* queue, void* tag) {
    (service.*accept)(context, request, writer, queue, queue, tag);
  };
}

}  // namespace

// Every method is raw: archd's own codec reads and writes the messages.
struct Services::Generated {
  using C = v1::Cache;
  using A = v1::Admin;
  using Cache = C::WithRawMethod_Resolve<C::WithRawMethod_PutBlobs<C::WithRawMethod_Lookup<
      C::WithRawMethod_Publish<C::WithRawMethod_Describe<C::WithRawMethod_Warm<C::Service>>>>>>;
  using Admin = A::WithRawMethod_CreateToken<A::WithRawMethod_ListTokens<
      A::WithRawMethod_RevokeToken<A::WithRawMethod_Purge<A::Service>>>>;

  Cache cache;
  Admin admin;
};

// Authenticates a call, turns an error into its status, and logs it when it ends.
class Services::ActiveCall : public Responder {
 public:
  ActiveCall(Services& owner, const char* name, uint64_t oldest_protocol, const Method& method,
             const grpc::ServerContext& context, grpc::Slice request, Wake wake)
      : owner_(owner),
        name_(name),
        method_(method),
        peer_(context.peer()),
        token_(TokenOf(context)),
        too_old_(ParseNumber(HeaderOf(context, kProtocolHeader)).value_or(1) < oldest_protocol),
        request_(std::move(request)),
        wake_(std::move(wake)) {
    ++owner_.active_calls_;
    owner_.daemon_.metrics().CountRequest();
  }

  ~ActiveCall() override {
    LogFields log;
    log.reserve(12);
    log.insert(log.end(), {{"method", std::string(NameOf(name_))}, {"peer", peer_}});
    if (caller_)
      log.insert(log.end(), {{"token", caller_->name}, {"namespace", caller_->name_space.name}});
    if (replies_) replies_->Describe(log);
    if (!error_.empty()) log.emplace_back("error", error_);
    log.emplace_back("us",
                     static_cast<uint64_t>((Clock::now() - start_) / std::chrono::microseconds(1)));
    owner_.log_.Add(std::move(log));
    replies_.reset();
    owner_.last_call_ = Clock::now();
    --owner_.active_calls_;
  }

  Step Next(bool overdue) override {
    try {
      if (!replies_ && !Begin()) return {};
      const std::optional<ReplySource::Reply> reply = replies_->Next(overdue);
      if (!reply) return {};
      return {reply->message, reply->last ? std::optional(grpc::Status::OK) : std::nullopt};
    } catch (const std::exception& error) {
      owner_.daemon_.metrics().CountRefusal();
      error_ = std::string(error.what()).substr(0, 2000);  // A status travels as small metadata.
      return {.status =
                  grpc::Status(StatusCodeOf(AsError(error).code(), caller_.has_value()), error_)};
    }
  }

 private:
  bool Begin() {
    caller_ = Identify();
    if (!caller_) return false;
    if (too_old_)
      Fail(Code::kUnsupported, "this client is too old for that; upgrade it to archd {}",
           Version());
    caller_->host = peer_.substr(0, peer_.rfind(':'));
    const grpc::Slice request = std::exchange(request_, {});
    replies_ =
        method_(*caller_, {reinterpret_cast<const char*>(request.begin()), request.size()}, wake_);
    return true;
  }

  // Empty while the farm is asked about the token.
  std::optional<Caller> Identify() {
    const Tokens& tokens = owner_.daemon_.tokens();
    // A proxy may pass on a header of its own.
    if (token_.starts_with("archd.") || (!token_.empty() && !owner_.trust_tcp_)) {
      if (!asked_.valid()) {
        if (const std::optional<Caller> caller = tokens.TryAuthenticate(token_)) return caller;
        asked_ = owner_.unknown_tokens_.Post(
            [&tokens, token = token_] { return tokens.Authenticate(token); }, wake_);
      }
      return IsReady(asked_) ? std::optional(asked_.get()) : std::nullopt;
    }
    if (peer_.starts_with("unix:")) return tokens.Trusted(Caller::kOwnerName, Role::kAdmin);
    if (owner_.trust_tcp_) return tokens.Trusted("(proxy)", owner_.daemon_.proxy_role());
    Fail(Code::kDenied,
         "a token is needed; set ARCHD_CONFIG to a file from `archctl token create`");
  }

  Services& owner_;
  const char* const name_;
  const Method& method_;
  const Clock::time_point start_ = Clock::now();
  const std::string peer_;
  const std::string token_;
  const bool too_old_;
  grpc::Slice request_;
  const Wake wake_;
  std::shared_future<Caller> asked_;
  std::optional<Caller> caller_;
  Replies replies_;
  std::string error_;
};

Transport::Handler Services::HandlerFor(const char* name, uint64_t oldest_protocol, Method method) {
  struct Refusal : Responder {
    Step Next(bool /*overdue*/) override {
      return {.status = grpc::Status(grpc::UNAVAILABLE, "the daemon is stopping")};
    }
  };
  return [this, name, oldest_protocol, method = std::move(method)](
             const grpc::ServerContext& context, grpc::Slice request,
             Wake wake) -> std::unique_ptr<Responder> {
    if (refusing_) return std::make_unique<Refusal>();
    return std::make_unique<ActiveCall>(*this, name, oldest_protocol, method, context,
                                        std::move(request), std::move(wake));
  };
}

template <class Request>
void Services::AddStream(auto& service, auto accept, auto start) {
  transport_.Serve<Transport::Stream>(
      Bind(service, accept),
      HandlerFor(Request::kMethod, OldestProtocolFor<Request>(),
                 [start](const Caller& caller, std::string_view request, const Wake& wake) {
                   return start(caller, Decode<Request>(request), wake);
                 }));
}

template <class Request>
void Services::AddUnary(auto& service, auto accept, Pool& pool, auto answer) {
  transport_.Serve<Transport::Unary>(
      Bind(service, accept),
      HandlerFor(Request::kMethod, OldestProtocolFor<Request>(),
                 [&pool, answer](const Caller& caller, std::string_view bytes, const Wake& wake) {
                   return Later(
                       pool,
                       [answer, caller, request = Decode<Request>(bytes)] {
                         return OneReply(Encode(answer(caller, request)));
                       },
                       wake);
                 }));
}

Services::Services(Daemon& daemon, bool trust_tcp, grpc::ServerBuilder& builder)
    : daemon_(daemon),
      trust_tcp_(trust_tcp),
      generated_(std::make_unique<Generated>()),
      transport_(builder) {
  builder.RegisterService(&generated_->cache).RegisterService(&generated_->admin);
}

Services::~Services() = default;

void Services::Start(Credentials offer) {
  offer_ = std::move(offer);
  using Cache = Generated::Cache;
  Cache& cache = generated_->cache;
  AddStream<ResolveRequest>(cache, &Cache::RequestResolve,
                            [this](const Caller& caller, ResolveRequest request, const Wake& wake) {
                              return ResolveReplies(daemon_.resolver(), caller, std::move(request),
                                                    wake);
                            });
  AddStream<LookupRequest>(
      cache, &Cache::RequestLookup,
      [this](const Caller& caller, const LookupRequest& request, const Wake& wake) {
        const auto toolkits = daemon_.toolkits().Known();
        const uint64_t epoch = toolkits ? daemon_.purges().Epoch(*toolkits, caller.name_space) : 0;
        PublishedStore& store = daemon_.published_store();
        if (auto found = store.Lookup(caller, request, epoch, false))
          return LookupReplies(std::move(*found));
        return Later(
            bucket_steps_,
            [=, &store] {
              return LookupReplies(store.Lookup(caller, request, epoch, true).value());
            },
            wake);
      });
  AddStream<WarmRequest>(
      cache, &Cache::RequestWarm,
      [this](const Caller& caller, WarmRequest request, const Wake& wake) {
        return WarmReplies(std::make_unique<Warming>(daemon_.resolver(), bucket_steps_, caller,
                                                     std::move(request), wake));
      });
  AddUnary<PutBlobsRequest>(cache, &Cache::RequestPutBlobs, local_steps_,
                            [this](const Caller& caller, const PutBlobsRequest& request) {
                              daemon_.resolver().PutBlobs(caller, request);
                              return Empty();
                            });
  AddUnary<PublishRequest>(cache, &Cache::RequestPublish, bucket_steps_,
                           [this](const Caller& caller, const PublishRequest& request) {
                             daemon_.published_store().Publish(caller, request);
                             return Empty();
                           });
  AddUnary<DescribeRequest>(cache, &Cache::RequestDescribe, local_steps_,
                            [this](const Caller& caller, const DescribeRequest& /*request*/) {
                              daemon_.toolkits().Current();
                              return daemon_.GetStatus(caller.name_space).description;
                            });

  using Admin = Generated::Admin;
  Admin& admin = generated_->admin;
  AddUnary<CreateTokenRequest>(admin, &Admin::RequestCreateToken, bucket_steps_,
                               [this](const Caller& caller, const CreateTokenRequest& request) {
                                 Credentials credentials = offer_;
                                 credentials.token = daemon_.tokens().Create(caller, request.token);
                                 return credentials;
                               });
  AddUnary<ListTokensRequest>(admin, &Admin::RequestListTokens, bucket_steps_,
                              [this](const Caller& caller, const ListTokensRequest& /*request*/) {
                                return TokenList{daemon_.tokens().List(caller)};
                              });
  AddUnary<RevokeTokenRequest>(admin, &Admin::RequestRevokeToken, bucket_steps_,
                               [this](const Caller& caller, const RevokeTokenRequest& request) {
                                 daemon_.tokens().Revoke(caller, request.name);
                                 return Empty();
                               });
  AddUnary<PurgeRequest>(admin, &Admin::RequestPurge, bucket_steps_,
                         [this](const Caller& caller, const PurgeRequest& request) {
                           PurgeReply reply = daemon_.purges().Purge(caller, request);
                           reply.epoch = daemon_.purges().Epoch(*daemon_.toolkits().Current(),
                                                                caller.name_space);
                           return reply;
                         });
  transport_.Start();
}

Millis Services::IdleTime() const {
  return Millis(active_calls_ > 0 ? 0 : MillisSince(last_call_));
}

}  // namespace archd::impl
