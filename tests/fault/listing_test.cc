// Listings whose pages are as S3 may give them, and MinIO does not.
#include "tests/fault/farm.h"

namespace archd::impl::test {
namespace {

class Listing : public WithBucket {
 protected:
  static std::string Page(std::string_view content) {
    return Format(R"(<?xml version="1.0"?><ListBucketResult xmlns="x">{}</ListBucketResult>)",
                  content);
  }
  static Strings List(const CannedServer& server) {
    Strings names;
    for (Bucket::Object& object : Bucket(MinioServer::Url(server.port())).List("p/", ""))
      names.push_back(std::move(object.name));
    return names;
  }
};

TEST_F(Listing, ShortAndEmptyPagesDoNotEndIt) {
  const CannedServer server(
      {Page("<Contents><Key>p/a</Key></Contents><IsTruncated>true</IsTruncated>"
            "<NextContinuationToken>1/+&amp;=</NextContinuationToken>"),
       Page("<IsTruncated>true</IsTruncated><NextContinuationToken>2</NextContinuationToken>"),
       Page("<IsTruncated>true</IsTruncated><Contents ><Key>p&#47;b</Key></Contents >"),
       Page("<IsTruncated>false</IsTruncated><Contents><Key>p/c</Key></Contents>")});
  EXPECT_THAT(List(server), ElementsAre("p/a", "p/b", "p/c"));
  EXPECT_THAT(server.requests(),
              ElementsAre(HasSubstr("prefix=p%2F"), HasSubstr("continuation-token=1%2F%2B%26%3D&"),
                          HasSubstr("continuation-token=2&"), HasSubstr("start-after=p%2Fb ")));
}

TEST_F(Listing, APageThatIsCutOrLeadsNowhereIsAnError) {
  const std::string whole =
      Page("<IsTruncated>false</IsTruncated><Contents><Key>p/a</Key></Contents>");
  for (const std::string& page :
       {whole.substr(0, whole.size() - 35), Page(""), Page("<IsTruncated>true</IsTruncated>")}) {
    const CannedServer server({page});
    EXPECT_THAT(ErrorOf([&] { List(server); }), HasSubstr("the bucket")) << page;
  }
}

TEST_F(Listing, ARealBucketGivesMoreThanOnePage) {
  Bucket bucket(minio.url());
  for (int i = 0; i < 1003; ++i) bucket.Put(Format("p/{}", i), "");
  EXPECT_EQ(Objects("p/").size(), 1003);
}

}  // namespace
}  // namespace archd::impl::test
