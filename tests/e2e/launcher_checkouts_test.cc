// archd-nvcc in a second checkout: what hits there, and what must not.
#include <filesystem>

#include "tests/support/launching.h"

namespace archd::impl::test {
namespace {

class Checkouts : public WithDaemon {
 protected:
  void WriteBoth(const std::string& name, const std::string& text) const {
    const std::string salt = ::testing::UnitTest::GetInstance()->current_test_info()->name();
    for (const char* checkout : {"one/", "other/"}) {
      Write(checkout + name, name.ends_with(".txt") ? text : Format("{}// {}\n", text, salt));
      MakeFolders(Path(checkout + std::string("build")));
    }
  }
  // In the checkout's build folder, with "@" for the checkout.
  Launched In(const std::string& checkout, std::string_view arguments, bool with_base = false) {
    NewNode();
    return LaunchIn(checkout + "/build", ReplaceAll(arguments, "@", Path(checkout)),
                    with_base ? Strings{"ARCHD_BASE_DIR=" + Path(checkout)} : Strings());
  }
  std::string Second(std::string_view arguments, bool with_base = false) {
    EXPECT_EQ(In("one", arguments, with_base).how(), "miss") << Ctl({"explain"}).out;
    return In("other", arguments, with_base).how();
  }
};

TEST_F(Checkouts, HitsWithItsOwnPathsInMessagesAndDepfile) {
  WriteBoth("include/n.h", "#include <cassert>\ninline void Unused(int x) { assert(x); }\n");
  WriteBoth("src/k.cu", "#include <n.h>\n__global__ void k() { int idle; }\n");
  const char* call = "-c @/src/k.cu -I@/include -DDATA=\"@/data\" -MD -MT k.o -MF k.d";
  ASSERT_EQ(In("one", call).how(), "miss");
  const Launched hit = In("other", call);
  EXPECT_EQ(hit.how(), "shared hit") << Ctl({"explain"}).out;
  EXPECT_THAT(hit.output.err, HasSubstr(Path("other/src/k.cu(2): warning")));
  EXPECT_THAT(ReadFile("other/build/k.d"),
              AllOf(HasSubstr(Path("other/include/n.h")), Not(HasSubstr(Path("one")))));
}

TEST_F(Checkouts, APathThatReachesTheOutputMisses) {
  const std::pair<const char*, const char*> cases[] = {
      {"const char* f = __FILE__;", "-c -x c++"},
      {"#include <cassert>\nvoid f(int x) { assert(x); }", "-c -x c++"},
      {"constexpr int n = sizeof(__FILE__); int f() { return n; }", "-c -x c++"},
      {"int f() { return __builtin_strlen(__builtin_FILE()); }", "-c -x c++ -O2"},
      {"const char* f = DATA;", "-c -x c++ -DDATA=\"@/data\""},
      {"int f;", "-c -x c++ -g"},
      {"#include <cassert>\n__global__ void k(int x) { assert(x); }",
       "-fatbin -Xfatbin=-compress-all"},
      {"__global__ void k(int* x) { *x = 1; }", "-cubin -lineinfo"}};
  for (const auto& [source, options] : cases) {
    WriteBoth("k.cu", Format("{}\n", source));
    const std::string call = Format("{} @/k.cu -o out", options);
    EXPECT_EQ(Second(call), "miss") << source;
    EXPECT_THAT(Ctl({"explain"}).out, HasSubstr("depends on a path")) << source;
    EXPECT_FALSE(ReadFile("other/build/out").contains(Path("one")));
  }
}

TEST_F(Checkouts, AnAbsoluteIncludeIsNotMoved) {
  WriteBoth("h.cpp", Format("#include \"{}\"\nint NAME;\n", Path("one/n.h")));
  WriteBoth("n.h", "#define NAME before\n");
  ASSERT_EQ(In("one", "-c @/h.cpp").how(), "miss");
  Write("one/n.h", "#define NAME after\n");
  EXPECT_EQ(In("other", "-c @/h.cpp").how(), "miss");
  EXPECT_TRUE(ReadFile("other/build/h.o").contains("after"));
}

TEST_F(Checkouts, TheBaseFolderMakesPathsRelative) {
  WriteBoth("include/n.h", "const char* Header() { return __FILE__; }\n");
  WriteBoth("src/k.cu", "#include <n.h>\n__global__ void k(int* x) { *x = 1; }\n");
  EXPECT_EQ(Second("-dc @/src/k.cu -I@/include -g -lineinfo -MD", true), "shared hit")
      << Ctl({"explain"}).out;
  const std::string object = ReadFile("other/build/k.o");
  EXPECT_TRUE(object.contains("../include/n.h"));
  EXPECT_FALSE(object.contains(Path("one")));
  EXPECT_THAT(ReadFile("other/build/k.d"), HasSubstr("k.o : ../src/k.cu \\\n"));
}

TEST_F(Checkouts, APrefixMapHitsToo) {
  WriteBoth("src/h.cpp", "const char* f = __FILE__;\n");
  EXPECT_EQ(Second("-c @/src/h.cpp -Xcompiler -ffile-prefix-map=@=/x"), "shared hit");
  EXPECT_TRUE(ReadFile("other/build/h.o").contains("/x/src/h.cpp"));
  // This one leaves the checkout's name in.
  EXPECT_EQ(Second("-c @/src/h.cpp -Xcompiler -ffile-prefix-map=/tmp/archd-=/x"), "miss");
}

TEST_F(Checkouts, IdenticalFilesLinkTogether) {
  WriteBoth("k.cu",
            "namespace { __global__ void k() {} struct S { S() { k<<<1, 1>>>(); } } s; }\n");
  for (const char* how : {"miss", "shared hit"}) {
    for (const char* checkout : {"one", "other"}) EXPECT_EQ(In(checkout, "-dc @/k.cu").how(), how);
    const Launched link = Launch("one/build/k.o other/build/k.o -shared -dlink -o all.o");
    EXPECT_EQ(link.output.status, 0) << link.output;
    EXPECT_EQ(Execute({"ld", "-r", "one/build/k.o", "other/build/k.o", "-o", "both.o"}).status, 0);
  }
}

class Projects : public Checkouts, public ::testing::WithParamInterface<const char*> {};

TEST_P(Projects, TheSecondCheckoutHitsAndStillRebuilds) {
  WriteBoth("CMakeLists.txt", R"(cmake_minimum_required(VERSION 3.25)
project(p CUDA)
add_executable(p main.cu n.cu)
target_include_directories(p PRIVATE include)
set_target_properties(p PROPERTIES CUDA_SEPARABLE_COMPILATION ON CUDA_ARCHITECTURES 90))");
  WriteBoth("include/n.h", "#define N 1\n");
  WriteBoth("n.cu", "#include <n.h>\n__device__ int D() { return N; }\nint H() { return N; }\n");
  WriteBoth("main.cu",
            "__device__ int D(); int H();\n__global__ void k(int* x) { *x = D(); }\nint main() { "
            "return H(); }\n");
  const auto build = [&](const std::string& checkout) {
    return CountLaunches(checkout, {"cmake", "--build", "build"}).how();
  };
  for (const auto& [checkout, how] :
       {std::pair("one", "miss, miss"), {"other", "shared hit, shared hit"}}) {
    NewNode();
    const Output configured =
        RunIn(checkout, {"cmake", "-B", "build", "-G", GetParam(),
                         "-DCMAKE_CUDA_COMPILER=" + CudaPath("bin/nvcc"),
                         "-DCMAKE_CUDA_COMPILER_LAUNCHER=" + Program("bin/archd-nvcc")});
    ASSERT_EQ(configured.status, 0) << configured;
    EXPECT_EQ(build(checkout), how) << Ctl({"explain"}).out;
  }
  EXPECT_EQ(Execute({"other/build/p"}).status, 1);
  EXPECT_EQ(build("other"), "");
  Write("other/include/n.h", "#define N 2\n");
  EXPECT_EQ(build("other"), "miss");
  EXPECT_EQ(Execute({"other/build/p"}).status, 2);
}

INSTANTIATE_TEST_SUITE_P(Launcher, Projects, ::testing::Values("Ninja", "Unix Makefiles"));

}  // namespace
}  // namespace archd::impl::test
