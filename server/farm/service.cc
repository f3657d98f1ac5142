#include "server/farm/service.h"

#include <event2/http.h>

#include <memory>

#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/base/log.h"
#include "common/base/owned.h"

namespace archd::impl {
namespace {

std::string Decoded(const std::string& text) {
  const std::unique_ptr<char, void (*)(void*)> plain(evhttp_uridecode(text.c_str(), 0, nullptr),
                                                     free);
  return plain.get();
}

}  // namespace

Url Url::Parse(const std::string& text, std::string_view flag) {
  const Owned<evhttp_uri> uri(evhttp_uri_parse(std::string(Trim(text)).c_str()), evhttp_uri_free);
  const auto part = [&](auto get) {
    return std::string(uri && get(uri.get()) ? get(uri.get()) : "");
  };
  if (part(evhttp_uri_get_host).empty() || !part(evhttp_uri_get_query).empty())
    Fail(Code::kInvalid, "{} is not SCHEME://HOST[:PORT][/PATH]; write other signs as %XX", flag);
  const std::string login = part(evhttp_uri_get_userinfo);
  const size_t colon = login.find(':');
  const std::string path = part(evhttp_uri_get_path);
  const auto steps = Split(path, "/");
  return {Lower(part(evhttp_uri_get_scheme)),
          Decoded(colon == std::string::npos ? "" : login.substr(0, colon)),
          Decoded(login.substr(colon + 1)),
          part(evhttp_uri_get_host),
          evhttp_uri_get_port(uri.get()),
          Join(Strings(steps.begin(), steps.end()), "/")};
}

void Health::Answered() {
  ++requests_;
  if (!up_.exchange(true)) Log(Level::kInfo, "service is back", {{"service", name_}});
}

void Health::Failed(std::string_view reason, bool down) {
  ++requests_;
  ++faults_;
  const uint64_t minute = UnixSeconds() / 60;
  const bool news = down && up_.exchange(false);
  if (last_complaint_.exchange(minute) != minute || news)
    Log(Level::kError, "service fault", {{"service", name_}, {"reason", std::string(reason)}});
  Fail(Code::kUnavailable, "{}: {}", name_, reason);
}

}  // namespace archd::impl
