#include "server/farm/redis_job_queue.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>

#include <random>

#include "common/base/attempt.h"
#include "common/base/error.h"
#include "common/base/locations.h"

namespace archd::impl {
namespace {

constexpr const char* kLeaseMs = "4000";
constexpr const char* kBlockMs = "500";
constexpr Millis kPause(200);  // In place of a wait, while Redis is away.

constexpr const char* kTake = R"(
  local outcome = ARGV[3] == '' and redis.call('GET', KEYS[2])
  if outcome then return {0, outcome} end
  local holder = redis.call('GET', KEYS[1])
  if holder and holder ~= ARGV[1] then return {0} end
  redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
  return {1})";

constexpr const char* kRelease = R"(
  if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end)";

// The stream ends an hour after its last replica.
constexpr const char* kJoin = R"(
  redis.pcall('XGROUP', 'CREATE', KEYS[1], 'replicas', '0', 'MKSTREAM')
  redis.call('EXPIRE', KEYS[1], 3600))";

}  // namespace

RedisJobQueue::RedisJobQueue(const std::string& url, std::string secret)
    : redis_(url),
      secret_(std::move(secret)),
      prefix_(Format("archd:{}:", Digest::Of(secret_).Short())),
      self_(Format("{}-{:08x}", HostName(), std::random_device()())),
      renewal_(Seconds(1), [this] { Renew(); }) {}

std::string RedisJobQueue::Name(std::string_view kind, const Digest& key) const {
  return Format("{}{}:{}", prefix_, kind, Hex(key.bytes()));
}

std::string RedisJobQueue::Sign(const std::string& message) const {
  std::string signature(sizeof(Digest), '\0');
  HMAC(EVP_sha256(), secret_.data(), static_cast<int>(secret_.size()),
       reinterpret_cast<const unsigned char*>(message.data()), message.size(),
       reinterpret_cast<unsigned char*>(signature.data()), nullptr);
  return signature + message;
}

std::optional<std::string> RedisJobQueue::Verify(const std::string& signed_message) const {
  if (signed_message.size() < sizeof(Digest)) return std::nullopt;
  std::string message = signed_message.substr(sizeof(Digest));
  if (CRYPTO_memcmp(Sign(message).data(), signed_message.data(), sizeof(Digest)) != 0)
    return std::nullopt;
  return message;
}

std::optional<std::vector<Redis::Reply>> RedisJobQueue::Try(const std::vector<Strings>& commands) {
  if (!health().up()) return std::nullopt;
  auto replies = Attempt("ask Redis", [&] { return redis_.AskAll(commands); });
  return replies ? std::optional(std::move(*replies)) : std::nullopt;
}

Strings RedisJobQueue::TakeCommand(const Digest& key, bool ignore_outcome) const {
  return {"EVAL",
          kTake,
          "2",
          Name("lease", key),
          Name("done", key),
          self_,
          kLeaseMs,
          ignore_outcome ? "1" : ""};
}

RedisJobQueue::Claim RedisJobQueue::Take(const Digest& key, bool ignore_outcome) {
  const auto replies = Try({TakeCommand(key, ignore_outcome)});
  const std::vector<Redis::Reply> items =
      replies ? (*replies)[0].items : std::vector<Redis::Reply>();
  if (items.size() == 2) {
    const std::optional<std::string> outcome = Verify(items[1].text);
    return outcome || ignore_outcome ? Claim{false, outcome} : Take(key, true);
  }
  if (!items.empty() && items[0].text == "0") return {false};
  const std::lock_guard lock(mutex_);
  held_.insert(key);
  return {};
}

void RedisJobQueue::Release(const Digest& key, const std::string& outcome, Seconds life) {
  std::unique_lock lock(mutex_);
  held_.erase(key);
  lock.unlock();
  std::vector<Strings> commands;
  if (!outcome.empty())
    commands.push_back(
        {"SET", Name("done", key), Sign(outcome), "EX", std::to_string(life.count())});
  commands.push_back({"EVAL", kRelease, "1", Name("lease", key), self_});
  commands.push_back(
      {"XADD", prefix_ + "news", "MAXLEN", "~", "10000", "*", "key", std::string(key.bytes())});
  Try(commands);
}

std::optional<std::string> RedisJobQueue::OutcomeOf(const Digest& key) {
  const auto replies = Try({{"GET", Name("done", key)}});
  return replies ? Verify((*replies)[0].text) : std::nullopt;
}

// Also takes leases back after a flush, and finds out that Redis is up again.
void RedisJobQueue::Renew() {
  std::vector<Strings> commands = {{"PING"}};
  std::unique_lock lock(mutex_);
  for (const Digest& key : held_) commands.push_back(TakeCommand(key, true));
  lock.unlock();
  BestEffort("renew leases", [&] { redis_.AskAll(commands); });
}

std::vector<Digest> RedisJobQueue::AwaitNews() {
  const auto replies = Try({{"XREAD", "BLOCK", kBlockMs, "STREAMS", prefix_ + "news", last_news_}});
  if (!replies) {
    last_news_ = "$";
    std::this_thread::sleep_for(kPause);
    return {};
  }
  std::vector<Digest> keys;
  for (const Redis::Reply& stream : (*replies)[0].items) {
    for (const Redis::Reply& entry : stream.items.at(1).items) {
      last_news_ = entry.items.at(0).text;
      const std::string& key = entry.items.at(1).items.at(1).text;
      if (key.size() == sizeof(Digest)) keys.push_back(Digest::FromBytes(key));
    }
  }
  return keys;
}

void RedisJobQueue::Post(std::vector<Offer>& offers) {
  std::vector<Strings> commands;
  for (const Offer& offer : offers)
    commands.push_back({"XADD", Name("jobs", offer.toolkit), "MAXLEN", "~", "100000", "*", "job",
                        Sign(offer.job)});
  const auto replies = Try(commands);
  for (size_t i = 0; replies && i < offers.size(); ++i) offers[i].id = (*replies)[i].text;
}

void RedisJobQueue::Withdraw(const std::vector<Offer>& offers) {
  std::vector<Strings> commands;
  for (const Offer& offer : offers) {
    if (!offer.id.empty()) commands.push_back({"XDEL", Name("jobs", offer.toolkit), offer.id});
  }
  if (!commands.empty()) Try(commands);
}

Strings RedisJobQueue::AwaitJobs(const std::vector<Digest>& toolkits, size_t limit) {
  // No acknowledgement is needed: if the taker dies, its lease lapses.
  Strings read = {"XREADGROUP",          "GROUP", "replicas", "any",   "COUNT",
                  std::to_string(limit), "BLOCK", kBlockMs,   "NOACK", "STREAMS"};
  std::vector<Strings> commands;
  for (const Digest& toolkit : toolkits) {
    read.push_back(Name("jobs", toolkit));
    commands.push_back({"EVAL", kJoin, "1", read.back()});
  }
  read.insert(read.end(), toolkits.size(), ">");
  commands.push_back(read);
  const auto replies = toolkits.empty() ? std::nullopt : Try(commands);
  if (!replies) {
    std::this_thread::sleep_for(kPause);
    return {};
  }
  Strings jobs;
  for (const Redis::Reply& stream : replies->back().items) {
    for (const Redis::Reply& entry : stream.items.at(1).items) {
      if (auto job = Verify(entry.items.at(1).items.at(1).text)) jobs.push_back(std::move(*job));
    }
  }
  return jobs;
}

}  // namespace archd::impl
