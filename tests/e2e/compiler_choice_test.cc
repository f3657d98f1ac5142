// Under `auto`, a source means what it means to nvcc; and each option has its effect.
#include <filesystem>

#include "common/image/elf.h"
#include "common/image/fatbin.h"
#include "server/compile/differences.h"
#include "tests/support/fixture.h"

namespace archd::impl::test {
namespace {

namespace fs = std::filesystem;

using CompilerChoice = WithDaemon;

struct Difference {
  const char* text;
  const char* value;
  const char* reason;
};

TEST_F(CompilerChoice, WhatNvrtcWouldReadDifferentlyGoesToNvcc) {
  for (const auto& [text, value, reason] : std::to_array<Difference>({
           {"#ifdef __GNUC__\n#define P __attribute__((packed))\n#else\n#define P\n#endif\n"
            "struct P S { char a; int b; };\n#define N sizeof(S)\n",
            "5", "__GNUC__"},
           {"#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__\n#define N 1\n#else\n#define N 2\n#endif\n",
            "2", "__BYTE_ORDER__"},
           {"#if __has_include(<cstdint>)\n#define N 1\n#else\n#define N 2\n#endif\n", "1",
            "__has_include"},
           {"#ifndef M_PI\n#define M_PI 4\n#endif\n#define N long(M_PI)\n", "3", "M_PI"},
           {"#define CAT(a, b) a##b\n#if CAT(INT_, MAX)\n#define N 1\n#else\n#define N 2\n#endif\n",
            "1", "INT_MAX"},
           {"%:ifdef __lin\\\nux__\n#define N 1\n#else\n#define N 2\n#endif\n", "1", "__linux__"},
           {"struct [[gnu::packed]] S { char a; int b; };\n#define N sizeof(S)\n", "5", "gnu"},
           {"#ifdef NV_IF_TARGET\n#define N 1\n#else\n#define N 2\n#endif\n", "2", "NV_IF_TARGET"},
           {"#define N sizeof(pow(1.5f, 2))\n", "8", "pow"},
           {"#define N 1\n_Pragma(\"push_macro(\\\"N\\\")\")\n#undef N\n#define N 2\n"
            "_Pragma(\"pop_macro(\\\"N\\\")\")\n",
            "1", "push_macro"},
       })) {
    Write("include/h.h", text);
    Write("k.cu", "#include <h.h>\n" + ValueKernel("N"));
    const Built built = Build({"k.cu", "-Iinclude", "--", "-diag-suppress", "161"});
    EXPECT_EQ(built.kernels(), Format("value<{}>", value)) << text;
    EXPECT_THAT(built.variant.value("why_not_nvrtc", ""), HasSubstr(reason));
    EXPECT_NE(Build({"k.cu", "-Iinclude", "--compiler", "nvrtc"}).kernels(), built.kernels());
  }
  Write("k.cu", "#if TEST\n#define N 1\n#else\n#define N 2\n#endif\n" + ValueKernel("N"));
  EXPECT_EQ(Build({"k.cu", "-DTEST=__x86_64__"}).kernels(), "value<1>");
}

TEST_F(CompilerChoice, NvrtcRunsWhereItCannotDifferIsAskedForOrAloneCanBuild) {
  for (const char* text :
       {"// __GNUC__\n#ifndef __MY_GUARD__\n#define __MY_GUARD__\n#endif\n#ifndef N\n"
        "#if __CUDA_ARCH__ >= 800 && !defined(_MSC_VER)\n#define N 1\n#endif\n#endif\n",
        "#include <cute/layout.hpp>\n#define N 1\n", "#ifdef __CUDACC_RTC__\n#define N 1\n#endif\n",
        "int f() { return isnan(1.f); }\n__global__ void g(int* p) { *p = f(); }\n#define N 1\n"}) {
    Write("k.cu", text + ValueKernel("N"));
    const Built built = Build({"k.cu", "-I", DepsPath("cutlass/include")});
    EXPECT_THAT(built.kernels(), HasSubstr("value<1>"));
    EXPECT_EQ(built.compiler(), "nvrtc") << text << built.variant;
  }
  Write("k.cu", ValueKernel("sizeof(pow(1.5f, 2))"));
  EXPECT_EQ(Build({"k.cu", "--", "--prefer-nvrtc"}).kernels(), "value<4>");
}

TEST_F(CompilerChoice, NvrtcDoesNotStandInWhereItWouldIgnoreTheMacroStack) {
  Write(
      "k.cu",
      "#pragma push_macro(\"N\")\nint f() { return 1; }\n__global__ void k(int* p) { *p = f(); }");
  EXPECT_THAT(Build({"k.cu"}).output, FailsWith(1, HasSubstr("calling a __host__ function")));
}

TEST_F(CompilerChoice, BothCompilersErrorsAreShown) {
  for (const char* start : {"", "#ifdef __GNUC__\n#endif\n"}) {
    Write("k.cu",
          Format("{}#ifdef __CUDACC_RTC__\n#error one\n#else\n#error two\n#endif\n", start));
    EXPECT_THAT(Build({"k.cu"}).output,
                FailsWith(1, ::testing::ContainsRegex("nvcc.*two.*NVRTC rejected it too.*one")));
  }
}

TEST_F(CompilerChoice, ARejectionInAHeaderIsRememberedForThoseHeaders) {
  const auto why = [&](const std::string& text, const char* macro) {
    Write("k.cu", text + ValueKernel("N"));
    return Build({"k.cu", macro}).variant.value("why_not_nvrtc", "");
  };
  Write("host.h", "#include <vector>\n");
  EXPECT_THAT(why("#include \"host.h\"\n", "-DN=1"), HasSubstr("NVRTC rejects it: host.h(1)"));
  EXPECT_THAT(why("#include \"host.h\"\nstruct Edit;\n", "-DN=2"), HasSubstr("an earlier source"));
  Write("host.h", "struct Remembered;\n");
  const std::string launch = "__global__ void k() {}\nvoid f() { k<<<1, 1>>>(); }\n";
  EXPECT_THAT(why("#include \"host.h\"\n" + launch, "-DN=1"), HasSubstr("rejects it: k.cu(3)"));
  EXPECT_THAT(why("#include \"host.h\"\n" + launch, "-DN=2"), HasSubstr("an earlier source"));
  EXPECT_EQ(why("#include \"host.h\"\n", "-DN=2"), "");
}

TEST_F(CompilerChoice, CopiesOfAHeaderAreOneFileExactlyIfGccSaysSo) {
  Write("a/x.h", "#pragma once\n#ifdef N\n#undef N\n#define N 2\n#else\n#define N 1\n#endif\n");
  Write("b/x.h", ReadFile("a/x.h"));
  Write("k.cu", "#include \"a/x.h\"\n#include \"b/x.h\"\n" + ValueKernel("N"));
  for (const int later : {0, 5}) {
    fs::last_write_time("b/x.h", fs::last_write_time("a/x.h") - Seconds(later));
    for (const char* compiler : {"nvcc", "auto"})
      EXPECT_EQ(Build({"k.cu", "--compiler", compiler}).kernels(), later ? "value<2>" : "value<1>");
  }
}

TEST_F(CompilerChoice, TheBaseFileIsTheSource) {
  Write("k.cu", ValueKernel("sizeof(__BASE_FILE__) - sizeof(__FILE__)"));
  const Built built = Build({"k.cu"});
  EXPECT_EQ(built.kernels(), "value<0>");
  EXPECT_EQ(built.variant["log"], "");
}

using EveryToolkit = InWorld;

TEST_F(EveryToolkit, TheCommonMacrosAndTheStandardAreTheSameUnderAutoAndNvcc) {
  StartDaemon({"--toolkit", CudaPath(), "--toolkit", DepsPath("cuda-12.9"), "--toolkit",
               DepsPath("cuda-13.5")});
  std::string text = "#define S2(...) #__VA_ARGS__\n#define S(...) S2(__VA_ARGS__)\n";
  for (const std::string_view name : Split(kCommonMacros, " ")) {
    const bool has_value = name.starts_with("__CUDA") || name == "__cplusplus";
    text += Format("#ifdef {0}\n__device__ char of{0}[] = \"=\" {1};\n#endif\n", name,
                   has_value ? Format("S({})", name) : "");
  }
  Write("k.cu", text);
  for (const char* toolkit : {"12.9", "13.0", "13.5"}) {
    for (const char* target : {"compute_90a", "compute_100f"}) {
      const auto defined = [&](const char* compiler, const char* expected) {
        const Built built = Build({"k.cu", "--toolkit", toolkit, "--arch", target, "--compiler",
                                   compiler, "-o", "k.fatbin"});
        EXPECT_EQ(built.compiler(), expected) << built.output;
        const std::string ptx = Unpack(OnlyEntry(ReadFile("k.fatbin")));
        Strings lines;
        for (const std::string_view line : Split(ptx, "\n\t")) {
          if (line.contains(" of__")) lines.emplace_back(line);
        }
        EXPECT_GT(lines.size(), 8);
        return Join(lines, "\n");
      };
      EXPECT_EQ(defined("auto", "nvrtc"), defined("nvcc", "nvcc")) << toolkit << target;
    }
  }
}

using OptionEffects = WithDaemon;

TEST_F(OptionEffects, FloatingPointOptionsSurviveLinkTimeOptimisation) {
  Write("k.cu",
        "extern \"C\" __global__ void k(float* x) { x[0] = sqrtf(x[1]) / x[2] + x[3] * x[4]; }\n");
  std::set<Digest> images;
  for (const char* option : {"-ftz=false", "-ftz=true", "-prec-div=false", "-prec-sqrt=false",
                             "-fmad=false", "--use_fast_math"}) {
    ASSERT_EQ(Build({"k.cu", "-o", "k.fatbin", "--", "-dlto", option}).kernels(), "k");
    const std::string image = ReadFile("k.fatbin");
    const ElfFile cubin(OnlyEntry(image).payload);
    EXPECT_TRUE(images.insert(Digest::Of(cubin.Data(*cubin.Find(".text.k")))).second) << option;
  }
}

TEST_F(OptionEffects, AnObjectIsNotGivenWithItsFunctionsGone) {
  Write("f.cu", "__device__ int f() { return 1; }\n");
  Write("k.cu", "__device__ int f();\nextern \"C\" __global__ void k(int* p) { *p = f(); }\n");
  EXPECT_THAT(Build({"f.cu", "--", "-dc"}).output,
              FailsWith(2, HasSubstr("-dc asks for an object")));
  EXPECT_EQ(Build({"--link", "k.cu", "f.cu", "--", "-dc"}).kernels(), "k");
}

TEST_F(OptionEffects, HostOptionsDefineTheirMacrosAndCostOtherSourcesNothing) {
  Write("host.h",
        "#if defined(__OPTIMIZE__) && defined(_OPENMP) && defined(__AVX2__)\n#define N "
        "1\n#else\n#define N 0\n#endif\n");
  Write("k.cu", "#include \"host.h\"\n" + ValueKernel("N"));
  const Strings request = {"k.cu", "--", "-O3", "-Xcompiler", "-fopenmp,-mavx2,-Wall"};
  EXPECT_EQ(Build(request).kernels(), "value<1>");
  EXPECT_EQ(Build(request).origin(), "local");
  EXPECT_EQ(Build({"k.cu"}).kernels(), "value<0>");
  EXPECT_EQ(Build({"k.cu", "--compiler", "nvrtc", "--", "-O3"}).kernels(), "value<0>");
  EXPECT_THAT(Build({"k.cu", "--", "-Xcompiler", "-march=native"}).output,
              FailsWith(2, HasSubstr("name the CPU")));
  Write("host.h", "#define N 2\n");
  EXPECT_EQ(Build(request).compiler(), "nvrtc");
  EXPECT_EQ(Build({"k.cu"}).origin(), "local");
}

TEST_F(OptionEffects, SourceDateEpochSetsTheTimeAndCostsOtherSourcesNothing) {
  Write("when.h", "#define WHEN (__DATE__[5] - '0') * 10 + __TIME__[7] - '0'\n");
  Write("k.cu", "#include \"when.h\"\n" + ValueKernel("WHEN"));
  for (const char* compiler : {"nvcc", "nvrtc"}) {
    const Strings request = {"k.cu", "--compiler", compiler};
    EXPECT_EQ(Build(request, {"SOURCE_DATE_EPOCH=86403"}).kernels(), "value<23>");
    EXPECT_EQ(Build(request, {"SOURCE_DATE_EPOCH=4"}).kernels(), "value<14>");
  }
  EXPECT_THAT(Build({"k.cu"}, {"SOURCE_DATE_EPOCH=soon"}).output,
              FailsWith(2, HasSubstr("SOURCE_DATE_EPOCH is 'soon'")));
  Write("k.cu", ValueKernel("1"));
  Build({"k.cu"}, {"SOURCE_DATE_EPOCH=1"});
  EXPECT_EQ(Build({"k.cu"}, {"SOURCE_DATE_EPOCH=2"}).origin(), "local");
}

}  // namespace
}  // namespace archd::impl::test
