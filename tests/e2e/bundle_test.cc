// Bundles, and the completion of archctl's words.
#include "client/core/bundle.h"

#include <unistd.h>

#include "tests/support/fixture.h"

namespace archd::impl::test {
namespace {

class Bundles : public WithDaemon {
 protected:
  // With no daemon, and no folder that can be written to.
  Strings Alone() const {
    return {"ARCHD_BUNDLE=" + Path("app.bundle"), "ARCHD_SERVER=unix:/proc/none",
            "ARCHD_PATIENCE=0", "ARCHD_CACHE_DIR=/proc/none", "TMPDIR=/proc/none"};
  }
};

TEST_F(Bundles, ServeTheListedGpusWithNoDaemonAndNoDisk) {
  Write("n.h", "#define N 1\n");
  Write("k.cu", "#define NAME \"n.h\"\n#include NAME\n" + ValueKernel("N"));
  ASSERT_EQ(Ctl({"bundle", "k.cu", "--arch", "sm_86,9.0", "-o", "app.bundle"}).status, 0);
  EXPECT_EQ(Build({"k.cu", "--arch", "9.0"}, Alone()).arch(), "sm_90a");
  EXPECT_EQ(Build({"k.cu", "--arch", "8.6"}, Alone()).kernels(), "value<1>");
  EXPECT_EQ(Build({"k.cu", "--arch", "8.0"}, Alone()).output.status, 3);
  EXPECT_EQ(Build({"k.cu", "--arch", "9.0", "--driver", "12.4"}, Alone()).output.status, 3);

  Write("n.h", "#define N 2\n");
  EXPECT_EQ(Build({"k.cu", "--arch", "9.0"}, Alone()).output.status, 3);
  EXPECT_EQ(Build({"k.cu", "--arch", "9.0"}, {Alone()[0]}).kernels(), "value<2>");
}

TEST_F(Bundles, TakeAllThatARunUsedWhetherCachedOrLinked) {
  Write("cached.cu", ValueKernel("1"));
  Write("a.cu", "__device__ int f();\n__global__ void k(int* x) { *x = f(); }\n");
  Write("b.cu", "__device__ int f() { return 1; }\n");
  Build({"cached.cu"});
  Write("tests",
        "#!/bin/sh\n\"$1\" build cached.cu --arch sm_90 &&\n"
        "\"$1\" build --link a.cu b.cu --arch sm_90\n");
  const Output output =
      Ctl({"bundle", "-o", "app.bundle", "--run", "--", "./tests", Program("bin/archctl")});
  ASSERT_EQ(output.status, 0) << output;
  EXPECT_EQ(Build({"cached.cu"}, Alone()).kernels(), "value<1>");
  EXPECT_EQ(Build({"--link", "a.cu", "b.cu"}, Alone()).kernels(), "k");
}

TEST_F(Bundles, AFailureLeavesTheOldOne) {
  Write("app.bundle", "old");
  Write("k.cu", "oops");
  const auto bundle = [](Strings words) {
    words.insert(words.begin(), {"bundle", "-o", "app.bundle"});
    return Ctl(words);
  };
  EXPECT_THAT(bundle({"k.cu", "--arch", "9.0"}), FailsWith(1, HasSubstr("oops")));
  EXPECT_THAT(bundle({"k.cu"}), FailsWith(2, HasSubstr("--arch")));
  EXPECT_THAT(bundle({"app.bundle", "--arch", "9.0"}), FailsWith(2, HasSubstr("itself")));
  EXPECT_THAT(bundle({"--run", "--", "false"}), FailsWith(1, HasSubstr("status 1")));
  EXPECT_THAT(bundle({"--run", "--", "true"}), FailsWith(1, HasSubstr("no kernel")));
  EXPECT_EQ(ReadFile("app.bundle"), "old");
  EXPECT_THAT(Build({"k.cu"}, Alone()).output,
              FailsWith(2, HasSubstr("app.bundle was not written")));
}

TEST(BundleFormat, IsFixedAndNoDamageGivesOtherBytes) {
  BundleWriter writer;
  const Strings bodies = {"one", "two", "three"};
  for (const std::string& body : bodies) writer.Add(Digest::Of(body), body);
  const std::string bytes = writer.Finish();
  EXPECT_EQ(Hex(bytes.substr(0, 16)), Hex("archdbnd") + "0100000003000000");
  for (const std::string& body : bodies) EXPECT_EQ(Bundle("b", bytes).Get(Digest::Of(body)), body);
  for (size_t at = 0; at < bytes.size(); ++at) {
    EXPECT_THROW(Bundle("b", std::string_view(bytes).substr(0, at)), Error);
    std::string damaged = bytes;
    damaged[at] ^= 0x41;
    for (const std::string& body : bodies) {
      ErrorOf([&] { EXPECT_EQ(Bundle("b", damaged).Get(Digest::Of(body)).value_or(body), body); });
    }
  }
}

TEST(Completion, OffersCommandsAndFlagsAndEachHelpHasExamples) {
  const auto complete = [](const Strings& words) {
    Strings command = {"bash", "-c",
                       R"(. "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _archctl
                          echo -n "${COMPREPLY[*]}")",
                       SourcePath("client/cli/archctl.bash"), Program("bin/archctl")};
    Append(command, words);
    return Execute(command).out;
  };
  EXPECT_EQ(complete({"bu"}), "build bundle");
  EXPECT_EQ(complete({"token", "create", "x", "--quota"}), "--quota-bytes --quota-jobs");
  const std::string commands = complete({""});
  for (const std::string_view command : Split(commands, " ")) {
    if (command == "token") continue;
    EXPECT_THAT(Ctl({std::string(command), "--help"}).out, HasSubstr("Examples:")) << command;
  }
}

}  // namespace
}  // namespace archd::impl::test
