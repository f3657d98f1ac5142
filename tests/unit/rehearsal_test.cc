// Which sources end in kernels that can be rehearsed, and which code shows a rehearsal.
#include "server/compile/rehearsal.h"

#include "common/image/ptx.h"
#include "tests/support/fixture.h"

namespace archd::impl::test {
namespace {

std::string Preamble(std::string_view text) {
  const auto kernels = FindTrailingKernels(text, {});
  return kernels ? std::string(text.substr(0, kernels->start)) : "none";
}

TEST(Rehearsing, OnlyKernelsMayFollowThePreamble) {
  const std::string kernel = "__global__ void k(int* p) { *p = '}'; /* } */ }\n";
  EXPECT_EQ(Preamble("int a;\n" + kernel + "template <class T> " + kernel), "int a;\n");
  EXPECT_EQ(Preamble(kernel + "#define A\n" + kernel), kernel + "#define A\n");
  EXPECT_EQ(Preamble("__global__ void k() {\n#if A\n{}\n#else\n#pragma unroll\n#endif\n}"), "");
  for (const std::string& text :
       {kernel + "int a;", kernel + "void f() {}", "namespace n {" + kernel + "}",
        "MACRO(x) " + kernel, "template <> " + kernel, "#if A\n" + kernel + "#endif\n",
        std::string("__global__ void k() {\n#define A\n}"), std::string("__global__ void k() {{}"),
        std::string("__global__ void k() {\n#if A\n{\n#else\n}\n#endif\n}")})
    EXPECT_EQ(Preamble(text), "none") << text;
}

TEST(Rehearsing, TheCopyIsNoKernelAndNamesNoneOfThePreamble) {
  const auto kernels = FindTrailingKernels(
      "template <int> __global__ void old(); int used, unused;\n"
      "template <int N> __global__ void __launch_bounds__(N) k(const __grid_constant__ int) { "
      "used; }",
      {"&k<1>", "old<1>"});
  ASSERT_TRUE(kernels);
  EXPECT_THAT(kernels.value().rehearsal,
              AllOf(HasSubstr("template <int N> __device__ inline void  k(const  int) { used; }"),
                    HasSubstr("(void)&k<1>;"), Not(HasSubstr("old"))));
  EXPECT_THAT(kernels.value().borrowed, ElementsAre("int", "template", "used", "void"));
}

TEST(Rehearsing, FunctionsStringsAndTheVariablesOfTemplatesShowIt) {
  const std::string entry = ".visible .entry k()\n{\n\t.shared .align 4 .b8 _ZZ1kE1r[24];\n";
  EXPECT_FALSE(ShowsInstantiations(".global .align 4 .u32 mine;\n" + entry, {}));
  EXPECT_FALSE(ShowsInstantiations(".visible .entry _Z1kIiEvv()\n", {"_Z1kIiEvv"}));
  for (const char* line :
       {".func _Z1fv()", ".extern .func (.param .b32 r) vprintf", ".visible .entry _Z1kIiEvv()",
        "\t.shared .align 4 .b8 _ZZ4TileILi7EEiiE1t[28];", ".global .align 1 .b8 $str[2] = {97};",
        ".global .align 4 .u32 _Z2tvIiE;"})
    EXPECT_TRUE(ShowsInstantiations(entry + line, {})) << line;
}

}  // namespace
}  // namespace archd::impl::test
