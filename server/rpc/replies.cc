#include "server/rpc/replies.h"

#include <protozero/varint.hpp>

namespace archd::impl {
namespace {

// The numbers of the fields that can be large, in proto/archd/v1/archd.proto.
constexpr uint32_t kReplyOutcomes = 2;
constexpr uint32_t kOutcomeRecord = 3;
constexpr uint32_t kOutcomeFailure = 4;
constexpr uint32_t kFailureLog = 3;
constexpr uint32_t kLookupPiece = 4;

// What precedes the `size` bytes of a field.
std::string FieldHead(uint32_t number, size_t size) {
  std::string head;
  protozero::write_varint(
      std::back_inserter(head),
      number << 3 | std::to_underlying(protozero::pbf_wire_type::length_delimited));
  protozero::write_varint(std::back_inserter(head), size);
  return head;
}

// Builds a message that refers to its large parts, in place of copying them. Protobuf lets the
// fields of a message come in any order, so those parts simply follow the others.
class MessageBuilder {
 public:
  explicit MessageBuilder(std::string start) : tail_(std::move(start)) {}

  void Copy(std::string_view bytes) { tail_ += bytes; }

  // `owner` keeps the bytes alive.
  void Refer(std::string_view bytes, const std::shared_ptr<const void>& owner) {
    constexpr size_t kWorthASlice = 16 << 10;
    if (bytes.size() < kWorthASlice) return Copy(bytes);
    using Owner = std::shared_ptr<const void>;
    slices_.emplace_back(std::exchange(tail_, {}));
    slices_.emplace_back(
        const_cast<char*>(bytes.data()), bytes.size(),
        [](void* held) { delete static_cast<Owner*>(held); }, new Owner(owner));
  }

  grpc::ByteBuffer Finish() {
    slices_.emplace_back(tail_);
    return {slices_.data(), slices_.size()};
  }

 private:
  std::vector<grpc::Slice> slices_;
  std::string tail_;
};

void AddOutcome(MessageBuilder& message, const Answer& answer) {
  const auto& [action, compiled, record, failure] = *answer.outcome;
  const std::string small = Encode(Outcome{.action = answer.action, .compiled = compiled});
  const std::string record_head = FieldHead(kOutcomeRecord, record.size());
  std::string failure_head;
  if (failure) {
    failure_head = Encode(Failure{failure.code, failure.message, "", failure.missing_header}) +
                   FieldHead(kFailureLog, failure.log.size());
    failure_head.insert(0, FieldHead(kOutcomeFailure, failure_head.size() + failure.log.size()));
  }
  const std::string_view log = failure ? std::string_view(failure.log) : "";
  message.Copy(FieldHead(kReplyOutcomes, small.size() + record_head.size() + record.size() +
                                             failure_head.size() + log.size()));
  message.Copy(small + record_head);
  message.Refer(record, answer.outcome);
  message.Copy(failure_head);
  message.Refer(log, answer.outcome);
}

// A source that is one function.
class FunctionSource : public ReplySource {
 public:
  using Function = std::move_only_function<std::optional<Reply>(bool overdue)>;

  explicit FunctionSource(Function next) : next_(std::move(next)) {}
  std::optional<Reply> Next(bool overdue) override { return next_(overdue); }

 private:
  Function next_;
};

class LaterSource : public ReplySource {
 public:
  explicit LaterSource(std::shared_future<Replies> replies) : replies_(std::move(replies)) {}

  std::optional<Reply> Next(bool overdue) override {
    if (!IsReady(replies_)) return std::nullopt;
    started_ = replies_.get().get();
    return started_->Next(overdue);
  }
  void Describe(LogFields& log) const override {
    if (started_ != nullptr) started_->Describe(log);
  }

 private:
  std::shared_future<Replies> replies_;
  ReplySource* started_ = nullptr;
};

class ResolveSource : public ReplySource {
 public:
  ResolveSource(Resolver& resolver, const Caller& caller, ResolveRequest request, Wake wake)
      : actions_(request.actions.size()),
        source_(request.actions.empty() ? "" : request.actions[0].name.substr(0, 200)),
        batch_(resolver, caller, std::move(request), std::move(wake)) {}

  std::optional<Reply> Next(bool overdue) override {
    BatchResolution::Reply reply = batch_.Next();
    if (reply.answers.empty() && !reply.last && !overdue) return std::nullopt;
    MessageBuilder message(Encode(ResolveReply{reply.epoch, {}, std::move(reply.missing)}));
    for (const Answer& answer : reply.answers) AddOutcome(message, answer);
    return Reply{message.Finish(), reply.last};
  }

  void Describe(LogFields& log) const override {
    const auto& [hits, compiled, failed] = batch_.counts();
    log.emplace_back("actions", actions_);
    if (actions_ != 0) log.emplace_back("source", source_);
    log.insert(log.end(), {{"hits", hits}, {"compiled", compiled}, {"failed", failed}});
  }

 private:
  const uint64_t actions_;
  const std::string source_;
  BatchResolution batch_;
};

}  // namespace

Replies OneReply(std::string message) {
  return std::make_unique<FunctionSource>([message = std::move(message)](bool /*overdue*/) {
    return ReplySource::Reply{MessageBuilder(message).Finish()};
  });
}

Replies Later(Pool& pool, std::move_only_function<Replies()> start, Wake wake) {
  return std::make_unique<LaterSource>(pool.Post(std::move(start), std::move(wake)));
}

Replies ResolveReplies(Resolver& resolver, const Caller& caller, ResolveRequest request,
                       Wake wake) {
  return std::make_unique<ResolveSource>(resolver, caller, std::move(request), std::move(wake));
}

Replies LookupReplies(PublishedStore::Found found) {
  constexpr size_t kPieceBytes = 256 << 10;  // So that a slow line is not taken for a dead one.
  const auto record = std::make_shared<const std::string>(std::move(found.record));
  return std::make_unique<FunctionSource>(
      [record, head = Encode(found.head),
       rest = std::string_view(*record)](bool /*overdue*/) mutable {
        const std::string_view piece = rest.substr(0, kPieceBytes);
        rest.remove_prefix(piece.size());
        MessageBuilder message(std::exchange(head, {}) + FieldHead(kLookupPiece, piece.size()));
        message.Refer(piece, record);
        return ReplySource::Reply{message.Finish(), rest.empty()};
      });
}

Replies WarmReplies(std::unique_ptr<Warming> warming) {
  return std::make_unique<FunctionSource>(
      [warming = std::move(warming)](bool overdue) -> std::optional<ReplySource::Reply> {
        if (!warming->Advance() && !overdue) return std::nullopt;
        return {{MessageBuilder(Encode(warming->Report())).Finish(), warming->finished()}};
      });
}

}  // namespace archd::impl
