// Replicas that share a real MinIO and no Redis.
#pragma once

#include "server/farm/bucket.h"
#include "tests/support/fixture.h"
#include "tests/support/services.h"
#include "tests/support/wire.h"

namespace archd::impl::test {

class WithBucket : public InWorld {
 protected:
  WithBucket() {
    for (const std::string& variable : MinioServer::Credentials())
      setenv(variable.substr(0, variable.find('=')).c_str(), &variable[variable.find('=') + 1], 1);
    unsetenv("AWS_SESSION_TOKEN");
  }

  // With `over_line`, it reaches the bucket through `to_minio`.
  Daemon& AddReplica(Strings flags = {}, bool over_line = false) {
    Append(flags, {"--jobs=1", "--job-nice=0", "--listen=127.0.0.1:0", "--s3",
                   MinioServer::Url(over_line ? to_minio.port() : minio.port())});
    return all.emplace_back(Path(Format("replica-{}", all.size())), flags);
  }

  static Strings At(const Daemon& replica) { return {"ARCHD_SERVER=" + replica.tcp_address()}; }
  static Strings AsOwner(const Daemon& replica) {
    return {"ARCHD_SERVER=" + replica.address(), "ARCHD_CONFIG"};
  }
  static bool Uploaded(const Daemon& replica) {
    return Eventually([&] { return replica.Count("s3_uploads") == 0; });
  }

  Strings Objects(const std::string& prefix) const {
    Strings names;
    for (Bucket::Object& object : Bucket(minio.url()).List(prefix, ""))
      names.push_back(std::move(object.name));
    return names;
  }

  MinioServer minio{Path("minio")};
  Line to_minio{minio.port()};
  std::deque<Daemon> all;
};

}  // namespace archd::impl::test
