#include "server/farm/bucket.h"

#include <curl/curl.h>
#include <event2/http.h>

#include <ctime>
#include <pugixml.hpp>
#include <thread>

#include "common/base/digest.h"
#include "common/base/log.h"
#include "common/base/shared_library.h"

namespace archd::impl {
namespace {

constexpr size_t kMaxObjectBytes = 1ULL << 30;
constexpr long kPatienceSeconds = 3;  // To connect, and between bytes.

const SharedLibrary& Curl() {
  static const SharedLibrary library = [] {
    const SharedLibrary loaded("libcurl.so.4", Code::kInvalid);
    ARCHD_FUNCTION(loaded, curl_global_init)(CURL_GLOBAL_DEFAULT);
    if (ARCHD_FUNCTION(loaded, curl_version_info)(CURLVERSION_NOW)->version_num < 0x075600)
      Fail(Code::kInvalid, "--s3 needs libcurl 7.86 or newer, to sign its requests");
    return loaded;
  }();
  return library;
}

// An element of S3's error document; empty if `xml` is none.
std::string ErrorElement(std::string_view xml, const char* name) {
  pugi::xml_document document;
  document.load_buffer(xml.data(), xml.size());
  return document.child("Error").child_value(name);
}

std::string Escaped(const std::string& text) {
  const std::unique_ptr<char, void (*)(void*)> escaped(evhttp_encode_uri(text.c_str()), free);
  return escaped.get();
}

size_t Collect(const char* bytes, size_t /*one*/, size_t size, std::string* reply) {
  return reply->append(bytes, size).size() <= kMaxObjectBytes ? size : 0;
}

std::string Shown(const Url& url) {
  if (!url.password.empty())
    Fail(Code::kInvalid, "--s3 takes its credentials from the AWS variables or files, not the URL");
  return Format("{}://{}/{}", url.scheme, url.Authority(), url.path);
}

}  // namespace

struct Bucket::HttpRequest {
  const char* method;
  std::string address;
  Strings headers;
  std::optional<std::string_view> body;
  std::string reply;
};

Bucket::Bucket(const std::string& url)
    : url_(Shown(Url::Parse(url, "--s3"))),
      health_("the bucket " + url_),
      aws_(AwsSettings::Read()) {
  Url parts = Url::Parse(url, "--s3");
  std::string path = parts.scheme == "s3" ? parts.host + "/" + parts.path : parts.path;
  const bool plain = std::ranges::all_of(path, [](char c) {
    return (IsIdentifierChar(c) && c != '$') || std::string_view("-./").contains(c);
  });
  const auto steps = Split(path, "/");
  if ((parts.scheme != "s3" && parts.scheme != "http" && parts.scheme != "https") ||
      steps.empty() || !plain) {
    Fail(Code::kInvalid,
         "--s3 {} is not s3://BUCKET or http[s]://HOST:PORT/BUCKET, with an optional /PREFIX of "
         "letters, digits, '-', '_' and '.'",
         url_);
  }
  for (const std::string_view step : std::span(steps).subspan(1)) prefix_ += Format("{}/", step);
  if (parts.scheme == "s3" && !aws_.endpoint.empty())
    parts = Url::Parse(aws_.endpoint, "AWS_ENDPOINT_URL");
  base_ = parts.scheme != "s3" ? Format("{}://{}/{}", parts.scheme, parts.Authority(), steps[0])
          // AWS's certificates do not cover a name with dots.
          : steps[0].contains('.')
              ? Format("https://s3.{}.amazonaws.com/{}", aws_.region, steps[0])
              : Format("https://{}.s3.{}.amazonaws.com", steps[0], aws_.region);
  Curl();
}

std::string Bucket::Address(const std::string& name) const {
  return Format("{}/{}{}", base_, prefix_, name);
}

int Bucket::Perform(HttpRequest& request) {
  std::unique_lock lock(mutex_);
  if (Clock::now() > aws_read_ + Seconds(10)) {  // Whatever renews credentials rewrites their file.
    aws_read_ = Clock::now();
    try {
      aws_ = AwsSettings::Read();
    } catch (const Error& error) {
      Log(Level::kWarn, "credentials are kept", {{"reason", error.what()}});
    }
  }
  const AwsSettings aws = aws_;
  if (idle_.empty()) {
    idle_.emplace_back(ARCHD_FUNCTION(Curl(), curl_easy_init)(),
                       ARCHD_FUNCTION(Curl(), curl_easy_cleanup));
  }
  Handle handle = std::move(idle_.back());
  idle_.pop_back();
  lock.unlock();

  Append(request.headers,
         {"Content-Type: application/octet-stream",
          "x-amz-content-sha256: " + Hex(Digest::Of(request.body.value_or("")).bytes())});
  if (!aws.session_token.empty())
    request.headers.push_back("x-amz-security-token: " + aws.session_token);
  std::vector<curl_slist> headers(request.headers.size());
  for (size_t i = 0; i < headers.size(); ++i)
    headers[i] = {request.headers[i].data(), i + 1 < headers.size() ? &headers[i + 1] : nullptr};

  const auto set = [&, setter = ARCHD_FUNCTION(Curl(), curl_easy_setopt)](
                       CURLoption option, auto value) { setter(handle.get(), option, value); };
  std::array<char, CURL_ERROR_SIZE> problem{};
  set(CURLOPT_URL, request.address.c_str());
  set(CURLOPT_CUSTOMREQUEST, request.method);
  set(CURLOPT_HTTPHEADER, headers.data());
  set(CURLOPT_AWS_SIGV4, Format("aws:amz:{}:s3", aws.region).c_str());
  set(CURLOPT_USERNAME, aws.key.c_str());
  set(CURLOPT_PASSWORD, aws.secret.c_str());
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_CONNECTTIMEOUT, kPatienceSeconds);
  set(CURLOPT_LOW_SPEED_TIME, kPatienceSeconds);
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_ERRORBUFFER, problem.data());
  set(CURLOPT_WRITEFUNCTION, Collect);
  set(CURLOPT_WRITEDATA, &request.reply);
  if (!aws.ca_bundle.empty()) set(CURLOPT_CAINFO, aws.ca_bundle.c_str());
  if (request.body) {
    set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body->size()));
    set(CURLOPT_POSTFIELDS, request.body->data());
  }

  CURLcode code = CURLE_OK;
  long status = 0;
  // S3 asks for another try after a 5xx, and after a 409 between two conditional writes.
  for (int attempt = 0; attempt < 3; ++attempt) {
    std::this_thread::sleep_for(Millis(50) * attempt);
    request.reply.clear();
    code = ARCHD_FUNCTION(Curl(), curl_easy_perform)(handle.get());
    ARCHD_FUNCTION(Curl(), curl_easy_getinfo)(handle.get(), CURLINFO_RESPONSE_CODE, &status);
    if (code != CURLE_OK || (status < 500 && status != 409)) break;
  }
  if (code != CURLE_OK) health_.Failed(problem.data());
  ARCHD_FUNCTION(Curl(), curl_easy_reset)(handle.get());
  lock.lock();
  idle_.push_back(std::move(handle));
  lock.unlock();

  if (status / 100 != 2 && status != 412 && status != 416 &&
      (status != 404 || ErrorElement(request.reply, "Code") == "NoSuchBucket")) {
    health_.Failed(
        Format("{} gave status {} {}: {}", request.method, status,
               ErrorElement(request.reply, "Code"), ErrorElement(request.reply, "Message")),
        status >= 500);
  }
  health_.Answered();
  return static_cast<int>(status);
}

std::optional<std::string> Bucket::Get(const std::string& name, size_t limit) {
  HttpRequest request{"GET", Address(name)};
  if (limit != 0) request.headers = {Format("Range: bytes=0-{}", limit - 1)};
  if (Perform(request) == 404) return std::nullopt;
  return std::move(request.reply);
}

void Bucket::Put(const std::string& name, std::string_view bytes, bool only_if_new) {
  HttpRequest request{"PUT", Address(name), only_if_new ? Strings{"If-None-Match: *"} : Strings(),
                      bytes};
  Perform(request);
}

void Bucket::Delete(const std::string& name) {
  HttpRequest request{"DELETE", Address(name)};
  Perform(request);
}

void Bucket::ListPages(const std::string& prefix, const std::string& after,
                       const std::function<bool(const Page&)>& visit) {
  std::string start = prefix_ + std::max(prefix, after);
  for (std::string token;;) {
    // The signature needs the query sorted and encoded.
    std::string query = "list-type=2&prefix=" + Escaped(prefix_ + prefix);
    query = token.empty() ? Format("{}&start-after={}", query, Escaped(start))
                          : Format("continuation-token={}&{}", Escaped(token), query);
    HttpRequest request{"GET", Format("{}/?{}", base_, query)};
    Perform(request);
    pugi::xml_document document;
    const bool whole = document.load_buffer(request.reply.data(), request.reply.size());
    const pugi::xml_node result = document.child("ListBucketResult");
    const std::string truncated = Lower(Trim(result.child_value("IsTruncated")));
    if (!whole || !IsOneOf(truncated, "true false"))
      health_.Failed("it does not answer as S3 does");

    const std::pair position(token, start);
    Page page;
    for (const pugi::xml_node entry : result.children("Contents")) {
      start = entry.child_value("Key");
      tm time{};
      strptime(entry.child_value("LastModified"), "%Y-%m-%dT%H:%M:%S", &time);
      if (start.starts_with(prefix_ + prefix))
        page.push_back({start.substr(prefix_.size()), static_cast<uint64_t>(timegm(&time)),
                        entry.child_value("ETag")});
    }
    if (!visit(page) || truncated == "false") return;
    // Some servers give no token; the listing then goes on after the last name.
    token = result.child_value("NextContinuationToken");
    if (position == std::pair(token, start)) health_.Failed("its listing does not advance");
  }
}

std::vector<Bucket::Object> Bucket::List(const std::string& prefix, const std::string& after) {
  std::vector<Object> objects;
  ListPages(prefix, after, [&](const Page& page) {
    Append(objects, page);
    return true;
  });
  return objects;
}

}  // namespace archd::impl
