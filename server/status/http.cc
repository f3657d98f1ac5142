#include "server/status/http.h"

#include <event2/buffer.h>
#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/thread.h>
#include <netinet/in.h>
#include <openssl/ssl.h>

#include <thread>

#include "common/base/owned.h"
#include "server/status/page.h"

namespace archd::impl {
namespace {

constexpr const char* kText = "text/plain; charset=utf-8";
constexpr const char* kHtml = "text/html; charset=utf-8";

Owned<SSL_CTX> MakeTlsContext(const Certificate& certificate) {
  Owned<SSL_CTX> context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  const Owned<BIO> chain(BIO_new_mem_buf(certificate.chain.c_str(), -1), BIO_free_all);
  const Owned<BIO> key_text(BIO_new_mem_buf(certificate.key.c_str(), -1), BIO_free_all);
  const Owned<X509> leaf(PEM_read_bio_X509(chain.get(), nullptr, nullptr, nullptr), X509_free);
  const Owned<EVP_PKEY> key(PEM_read_bio_PrivateKey(key_text.get(), nullptr, nullptr, nullptr),
                            EVP_PKEY_free);
  if (SSL_CTX_use_certificate(context.get(), leaf.get()) != 1 ||
      SSL_CTX_use_PrivateKey(context.get(), key.get()) != 1) {
    Fail(Code::kInvalid, "the certificate does not suit the status page");
  }
  while (X509* next = PEM_read_bio_X509(chain.get(), nullptr, nullptr, nullptr))
    SSL_CTX_add0_chain_cert(context.get(), next);
  return context;
}

// From "Bearer TOKEN", or from the password of "Basic", which browsers ask their user for.
std::string TokenOf(evhttp_request* request) {
  const char* header =
      evhttp_find_header(evhttp_request_get_input_headers(request), "Authorization");
  std::string_view value = header != nullptr ? header : "";
  if (Consume(value, "Bearer ") || !Consume(value, "Basic ")) return std::string(value);
  std::vector<unsigned char> decoded(value.size() + 1);
  EVP_DecodeBlock(decoded.data(), reinterpret_cast<const unsigned char*>(value.data()),
                  static_cast<int>(value.size()));
  const std::string_view pair = reinterpret_cast<const char*>(decoded.data());
  return std::string(Trim(pair.substr(pair.find(':') + 1)));
}

void Reply(evhttp_request* request, int code, const char* type, const std::string& body) {
  evkeyvalq* headers = evhttp_request_get_output_headers(request);
  evhttp_add_header(headers, "Content-Type", type);
  evhttp_add_header(headers, "Content-Security-Policy",
                    "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'");
  evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
  evhttp_add_header(headers, "Cache-Control", "no-store");
  if (code == 401) evhttp_add_header(headers, "WWW-Authenticate", "Basic realm=\"archd\"");
  if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD) {
    evbuffer_add(evhttp_request_get_output_buffer(request), body.data(), body.size());
  }
  evhttp_send_reply(request, code, nullptr, nullptr);
}

}  // namespace

class StatusServer::Loop {
 public:
  Loop(const std::string& host, uint16_t port, const Certificate* certificate, const Tokens& tokens,
       std::function<Status()> status)
      : tokens_(tokens), status_(std::move(status)) {
    evthread_use_pthreads();
    base_.reset(event_base_new());
    http_.reset(evhttp_new(base_.get()));
    evhttp_set_allowed_methods(http_.get(), EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
    evhttp_set_max_headers_size(http_.get(), 16384);
    evhttp_set_max_body_size(http_.get(), 0);
    evhttp_set_timeout(http_.get(), 30);
    evhttp_set_gencb(
        http_.get(),
        [](evhttp_request* request, void* self) { static_cast<Loop*>(self)->Handle(request); },
        this);
    if (certificate != nullptr) {
      tls_ = MakeTlsContext(*certificate);
      evhttp_set_bevcb(
          http_.get(),
          [](event_base* base, void* tls) {
            return bufferevent_openssl_socket_new(base, -1, SSL_new(static_cast<SSL_CTX*>(tls)),
                                                  BUFFEREVENT_SSL_ACCEPTING, BEV_OPT_CLOSE_ON_FREE);
          },
          tls_.get());
    }
    evhttp_bound_socket* socket = evhttp_bind_socket_with_handle(http_.get(), host.c_str(), port);
    if (socket == nullptr)
      FailErrno(Code::kInvalid, "cannot serve the status page on {}:{}", host, port);
    sockaddr_in6 address{};  // The port is in the same place for both families.
    socklen_t size = sizeof address;
    getsockname(evhttp_bound_socket_get_fd(socket), reinterpret_cast<sockaddr*>(&address), &size);
    port_ = ntohs(address.sin6_port);
    thread_ = std::jthread([this] { event_base_dispatch(base_.get()); });
  }

  ~Loop() { event_base_loopexit(base_.get(), nullptr); }

  uint16_t port() const { return port_; }

 private:
  void Handle(evhttp_request* request) {
    const char* found = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    const std::string_view path = found != nullptr ? found : "";
    try {
      if (path == "/") return Reply(request, 200, kHtml, RenderPage(status_(), nullptr));
      if (path == "/metrics")
        return Reply(request, 200, "text/plain; version=0.0.4", RenderMetrics(status_()));
      if (path == "/healthz") {
        const bool serving = status_().serving;
        return Reply(request, serving ? 200 : 503, kText, serving ? "serving\n" : "not serving\n");
      }
      if (path != "/details") return Reply(request, 404, kText, "not found\n");
      const Caller viewer = tokens_.Authenticate(TokenOf(request));
      Reply(request, 200, kHtml, RenderPage(status_(), &viewer));
    } catch (const std::exception& error) {
      const bool denied = AsError(error).code() == Code::kDenied;
      Reply(request, denied ? 401 : 500, kText,
            denied ? "give a valid token as the password\n" : "internal error\n");
    }
  }

  const Tokens& tokens_;
  const std::function<Status()> status_;
  Owned<SSL_CTX> tls_{nullptr, SSL_CTX_free};
  Owned<event_base> base_{nullptr, event_base_free};
  Owned<evhttp> http_{nullptr, evhttp_free};
  uint16_t port_ = 0;
  std::jthread thread_;
};

StatusServer::StatusServer(const std::string& host, uint16_t port, const Certificate* certificate,
                           const Tokens& tokens, std::function<Status()> status)
    : loop_(std::make_unique<Loop>(host, port, certificate, tokens, std::move(status))) {}

StatusServer::~StatusServer() = default;

uint16_t StatusServer::port() const { return loop_->port(); }

}  // namespace archd::impl
