#include "server/farm/redis.h"

#include <fcntl.h>
#include <hiredis/hiredis.h>
#if ARCHD_REDIS_TLS
#include <hiredis/hiredis_ssl.h>
#include <openssl/ssl.h>
#endif

#include "common/base/attempt.h"
#include "common/base/shared_library.h"

namespace archd::impl {
namespace {

constexpr timeval kPatience{2, 0};  // Longer than any command blocks.

Redis::Reply Copy(const redisReply& reply) {
  if (reply.type == REDIS_REPLY_INTEGER) return {std::to_string(reply.integer)};
  Redis::Reply copy{reply.str == nullptr ? "" : std::string(reply.str, reply.len)};
  for (const redisReply* item : std::span(reply.element, reply.elements))
    copy.items.push_back(Copy(*item));
  return copy;
}

#if ARCHD_REDIS_TLS
std::shared_ptr<void> NewTls() {
  const std::shared_ptr<SSL_CTX> tls(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  SSL_CTX_set_default_verify_paths(tls.get());
  SSL_CTX_set_verify(tls.get(), SSL_VERIFY_PEER, nullptr);
  return tls;
}

// hiredis's own set-up does not check the server's name.
// False if the server's certificate is not to be trusted.
bool StartTls(redisContext& connection, void* tls, const std::string& host) {
  SSL* session = SSL_new(static_cast<SSL_CTX*>(tls));
  SSL_set1_host(session, host.c_str());
  SSL_set_tlsext_host_name(session, host.c_str());
  if (redisInitiateSSL(&connection, session) == REDIS_OK) return true;
  const bool trusted = SSL_get_verify_result(session) == X509_V_OK;
  SSL_free(session);
  return trusted;
}
#else
std::shared_ptr<void> NewTls() {
  Fail(Code::kInvalid,
       "--redis: this archd was built with a hiredis that has no TLS, as Debian 12's; "
       "build it with hiredis 1.0 or newer, or use redis:// through a tunnel");
}
bool StartTls(redisContext& /*connection*/, void* /*tls*/, const std::string& /*host*/) {
  return true;
}
#endif

}  // namespace

Redis::Redis(const std::string& url)
    : url_(Url::Parse(url, "--redis")), health_("Redis at " + url_.Authority()) {
  if ((url_.scheme != "redis" && url_.scheme != "rediss") ||
      (!url_.path.empty() && !ParseNumber(url_.path)))
    Fail(Code::kInvalid, "--redis is not redis[s]://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]");
  if (url_.scheme == "rediss") tls_ = NewTls();
  const auto answer = Attempt("reach Redis", [this] { Ask({"PING"}); });
  if (!answer && refused_) throw Error(Code::kInvalid, answer.error().what());
}

Redis::Connection Redis::Connect() {
  const std::string host(Split(url_.host, "[]").at(0));
  Connection connection(
      redisConnectWithTimeout(host.c_str(), url_.port < 0 ? 6379 : url_.port, kPatience),
      redisFree);
  if (connection->err == 0) {
    fcntl(connection->fd, F_SETFD, FD_CLOEXEC);
    redisSetTimeout(connection.get(), kPatience);
    if (tls_ && !StartTls(*connection, tls_.get(), host)) refused_ = true;
  }
  if (connection->err != 0) health_.Failed(connection->errstr);
  std::vector<Strings> greeting;
  if (!url_.password.empty())
    greeting.push_back(url_.user.empty() ? Strings{"AUTH", url_.password}
                                         : Strings{"AUTH", url_.user, url_.password});
  if (!url_.path.empty()) greeting.push_back({"SELECT", url_.path});
  Exchange(*connection, greeting);
  return connection;
}

std::vector<Redis::Reply> Redis::Exchange(redisContext& connection,
                                          const std::vector<Strings>& commands) {
  for (const Strings& command : commands) {
    std::vector<size_t> sizes;
    for (const std::string& word : command) sizes.push_back(word.size());
    redisAppendCommandArgv(&connection, static_cast<int>(command.size()), CStrings(command).data(),
                           sizes.data());
  }
  std::vector<Reply> replies;
  while (replies.size() < commands.size()) {
    void* raw = nullptr;
    if (redisGetReply(&connection, &raw) != REDIS_OK) {
      const std::lock_guard lock(mutex_);
      idle_.clear();  // They have probably gone the same way.
      health_.Failed(connection.errstr);
    }
    const std::unique_ptr<redisReply, void (*)(void*)> reply(static_cast<redisReply*>(raw),
                                                             freeReplyObject);
    replies.push_back(Copy(*reply));
    if (reply->type != REDIS_REPLY_ERROR) continue;
    const std::string& error = replies.back().text;  // Its first word is its code.
    if (IsOneOf(error.substr(0, error.find(' ')), "NOAUTH WRONGPASS NOPERM ERR")) refused_ = true;
    health_.Failed(error, false);
  }
  return replies;
}

std::vector<Redis::Reply> Redis::AskAll(const std::vector<Strings>& commands) {
  Connection connection(nullptr, redisFree);
  std::unique_lock lock(mutex_);
  if (!idle_.empty()) {
    connection = std::move(idle_.back());
    idle_.pop_back();
  }
  lock.unlock();
  if (!connection) connection = Connect();
  std::vector<Reply> replies = Exchange(*connection, commands);
  health_.Answered();
  lock.lock();
  idle_.push_back(std::move(connection));
  return replies;
}

}  // namespace archd::impl
