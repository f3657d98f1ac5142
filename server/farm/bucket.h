// An S3-compatible bucket, through libcurl, which is loaded only when there is one.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "common/base/clock.h"
#include "common/base/owned.h"
#include "server/farm/aws.h"
#include "server/farm/service.h"

namespace archd::impl {

// Thread-safe. Names hold only letters, digits and "-_./". Calls throw kUnavailable.
class Bucket {
 public:
  // Contacts nobody. Throws kInvalid.
  explicit Bucket(const std::string& url);

  // With `limit`, only the object's first bytes.
  std::optional<std::string> Get(const std::string& name, size_t limit = 0);
  void Put(const std::string& name, std::string_view bytes, bool only_if_new = false);
  void Delete(const std::string& name);

  struct Object {
    std::string name;
    uint64_t written = 0;  // Unix seconds.
    std::string tag;       // It changes with the content.
  };
  using Page = std::vector<Object>;
  // Visits, in order, all that start with `prefix` and come after `after`, until `visit` returns
  // false. A page may be short or empty anywhere.
  void ListPages(const std::string& prefix, const std::string& after,
                 const std::function<bool(const Page&)>& visit);
  std::vector<Object> List(const std::string& prefix, const std::string& after);

  const std::string& url() const { return url_; }
  const Health& health() const { return health_; }

 private:
  using Handle = Owned<void>;
  struct HttpRequest;

  std::string Address(const std::string& name) const;
  // The status, which is 2xx, or says that the object is absent or present.
  int Perform(HttpRequest& request);

  const std::string url_;
  std::string base_;
  std::string prefix_;
  Health health_;

  std::mutex mutex_;
  AwsSettings aws_;
  Clock::time_point aws_read_ = Clock::now();
  std::vector<Handle> idle_;  // Each keeps its connection.
};

}  // namespace archd::impl
