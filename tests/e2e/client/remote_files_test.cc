// Headers on a file system that another host writes to.
#include "tests/e2e/client/caching_mount.h"
#include "tests/support/launching.h"

namespace archd::impl::test {
namespace {

class RemoteFiles : public WithDaemon {
 protected:
  void SetUp() override {
    if (!mount_.mounted()) GTEST_SKIP() << "it needs the right to mount a FUSE file system";
    Write("k.cu", "#include <n.h>\n" + ValueKernel("N"));
    ASSERT_TRUE(Eventually([&] { return FileStamp::Of(header_)->Settled(); }));  // For the memos.
  }

  void EditOnAnotherHost() const {
    const auto before = FileStamp::Of("mounted/n.h");
    WriteFile(header_, "#define N 2\n");
    ASSERT_TRUE(FileStamp::Of("mounted/n.h") == before);
    ASSERT_EQ(ReadFile("mounted/n.h"), "#define N 2\n");
  }

 private:
  const std::string header_ = Write("exported/n.h", "#define N 1\n");
  const CachingMount mount_{Path("exported"), Path("mounted")};
};

TEST_F(RemoteFiles, TheLibrarySeesAnEditAtOnce) {
  ASSERT_EQ(Build({"k.cu", "-Imounted"}).kernels(), "value<1>");
  ASSERT_EQ(Build({"k.cu", "-Imounted"}).origin(), "local");
  EditOnAnotherHost();
  EXPECT_EQ(Build({"k.cu", "-Imounted"}).kernels(), "value<2>");
}

TEST_F(RemoteFiles, TheLauncherSeesAnEditAtOnce) {
  ASSERT_EQ(Launch("-cubin k.cu -Imounted").how(), "miss");
  ASSERT_EQ(Launch("-cubin k.cu -Imounted").how(), "local hit");
  EditOnAnotherHost();
  EXPECT_EQ(Launch("-cubin k.cu -Imounted").how(), "miss");
  EXPECT_EQ(ValuesIn("k.cubin"), "2");
}

}  // namespace
}  // namespace archd::impl::test
