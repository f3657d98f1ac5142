// The configuration file, the log, metrics and the status page.
#include "tests/support/fixture.h"
#include "tests/support/wire.h"

namespace archd::impl::test {
namespace {

constexpr const char* kHostileName = "<img src=x onerror=\"document.title='pwned'\">.cu";

class Operations : public InWorld {
 protected:
  Operations()
      : daemon(StartDaemon({"--listen", "127.0.0.1:0", "--http", "0"})),
        url(daemon.started()["status_page"]) {
    Write("k.cu", ValueKernel("1"));
    Write(kHostileName, "#error </pre><script>document.title='pwned'</script> \x1b[31m\n");
    Build({"k.cu", "--arch", "8.6", "--driver", "13.0"});
    NewNode();
    Build({"k.cu", "--arch", "8.6"});
    failed = Build({kHostileName, "--compiler", "nvrtc"}).output;
  }
  std::string Get(const std::string& path, const Strings& flags = {}) const {
    Strings command = {"curl", "-si", "--noproxy", "*", url + path};
    Append(command, flags);
    return Execute(command).out;
  }

  Daemon& daemon;
  const std::string url;
  Output failed;
};

TEST_F(Operations, EachRequestIsOneLineOfJsonAndTextStaysText) {
  EXPECT_THAT(failed.err, AllOf(HasSubstr("\\x1b[31m"), Not(HasSubstr("\x1b"))));
  const uint64_t requests = daemon.Count("requests");
  std::vector<Json> lines;
  EXPECT_TRUE(Eventually([&] {
    lines.clear();
    const std::string log = daemon.log();
    for (const std::string_view line : Split(log, "\n")) {
      if (Json::parse(line)["event"] == "request") lines.push_back(Json::parse(line));
    }
    return lines.size() == requests;
  }));
  EXPECT_EQ(std::count_if(lines.begin(), lines.end(),
                          [](const Json& line) {
                            return line.value("source", "") == kHostileName && line["failed"] == 1;
                          }),
            1);
}

TEST_F(Operations, WithoutATokenOnlyHealthAndSumsShow) {
  EXPECT_THAT(url, ::testing::StartsWith("http://127.0.0.1:"));
  EXPECT_THAT(Get("healthz"), HasSubstr("200 OK"));
  EXPECT_THAT(Get("metrics"),
              AllOf(HasSubstr("# TYPE archd_hits_total counter\narchd_hits_total 1\n"),
                    HasSubstr("\narchd_queued 0\n"), Not(HasSubstr("img"))));
  EXPECT_THAT(Get(""), AllOf(HasSubstr("id=\"compiles\">1<"), HasSubstr("<rect class=\"hits\""),
                             Not(HasSubstr("img src")), Not(HasSubstr(CudaPath()))));
  EXPECT_THAT(Get("details"), HasSubstr("401"));
  EXPECT_THAT(Get("details", {"-u", "me:wrong"}), HasSubstr("401"));
  EXPECT_THAT(Get("", {"-X", "POST"}), ::testing::ContainsRegex("^HTTP/1.1 (405|501)"));
}

TEST_F(Operations, DetailsAreThoseOfTheTokensNamespace) {
  EXPECT_THAT(
      Get("details", {"-u", ":" + EndpointOf(daemon.Token("own", "read")).token}),
      AllOf(HasSubstr(CudaPath()), HasSubstr("<td>8.6</td><td>CUDA 13.0</td>"),
            HasSubstr("&lt;script&gt;"), Not(HasSubstr("<script>")), Not(HasSubstr("<img"))));
  const std::string other =
      EndpointOf(daemon.Token("other", "admin", {"--namespace", "team"})).token;
  EXPECT_THAT(Get("details", {"-H", "Authorization: Bearer " + other}),
              AllOf(HasSubstr("200 OK"), Not(HasSubstr("script")), Not(HasSubstr("<td>8.6"))));
}

TEST_F(Operations, BeyondLoopbackThePageUsesTls) {
  const Daemon& second = StartDaemon({"--http", "127.0.0.2:0", "--listen", "127.0.0.1:0"});
  const std::string page = second.started()["status_page"];
  const std::string port = page.substr(page.rfind(':'), page.size() - page.rfind(':') - 1);
  Write("ca.pem", EndpointOf(second.Token("ci", "read")).ca_certificate);
  EXPECT_THAT(Execute({"curl", "-s", "--noproxy", "*", "--cacert", "ca.pem", "--resolve",
                       "archd" + port + ":127.0.0.2", "https://archd" + port})
                  .out,
              HasSubstr("The last hour"));
}

using Browser = Operations;

TEST_F(Browser, ShowsThePageAndRunsNothingOfAClients) {
  const std::string with_token =
      ReplaceAll(url, "//", "//me:" + EndpointOf(daemon.Token("own", "read")).token + "@") +
      "details";
  const Strings chromium = {"chromium",
                            "--headless",
                            "--no-sandbox",
                            "--disable-gpu",
                            "--no-proxy-server",
                            "--disable-background-networking",
                            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
                            "--user-data-dir=" + Path("profile"),
                            "--dump-dom",
                            with_token};
  EXPECT_THAT(
      Execute(chromium).out,
      AllOf(HasSubstr("<title>archd</title>"), HasSubstr("<dd id=\"hits\">1</dd>"),
            HasSubstr("<b>&lt;img src=x"), Not(HasSubstr("<img")), Not(HasSubstr("<script"))));
}

using Configuration = InWorld;

TEST_F(Configuration, AFileSetsWhatFlagsDo) {
  Write("archd.toml",
        "\xef\xbb\xbfmax_size = \"1 GiB\"\r\nJobs = 3\r\nlisten = "
        "['unix:ignored']\r\ntrusted-proxy = false\r\n");
  const Json stats = StartDaemon({"--config", "archd.toml", "--max-size", "2G"}).Stats();
  EXPECT_EQ(stats["jobs"], 3);
  EXPECT_EQ(stats["store_limit_bytes"], 2ULL << 30);
  const auto start = [&](std::string_view file) {
    return Execute({Program("bin/archd"), "--config", Write("bad.toml", file)});
  };
  EXPECT_THAT(start("max_sise = 1\n"), FailsWith(2, HasSubstr("no setting 'max_sise'")));
  EXPECT_THAT(start("max_size = 20G\n"), FailsWith(2, HasSubstr("bad.toml:1:")));
  EXPECT_THAT(start("jobs = 0\n"), FailsWith(2, HasSubstr("--jobs")));
  EXPECT_THAT(start("listen = 'nowhere'\n"), FailsWith(2, HasSubstr("HOST:PORT or unix:PATH")));
  EXPECT_THAT(start("toolkit = '/absent'\n"), FailsWith(2, HasSubstr("no such folder")));
}

TEST_F(Configuration, TrustedProxyFalseInAFileLeavesTlsOn) {
  Write("archd.toml", "trusted_proxy = false\n");
  EXPECT_NE(
      EndpointOf(
          StartDaemon({"--config", "archd.toml", "--listen", "127.0.0.1:0"}).Token("ci", "read"))
          .ca_certificate,
      "");
}

}  // namespace
}  // namespace archd::impl::test
