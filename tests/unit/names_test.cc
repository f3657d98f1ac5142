#include "common/image/names.h"

#include "client/doctor/gpus.h"
#include "server/worker/prune.h"
#include "tests/support/fixture.h"

namespace archd::impl::test {
namespace {

TEST(Names, FindsKernelsAsTheirAuthorsWroteThem) {
  std::vector<KernelFacts> kernels;
  for (const char* signature : {"saxpy", "void ns::scale<float, 4u>(float*)",
                                "void ns::scale<unsigned long, 8u>(unsigned long*)",
                                "(anonymous namespace)::hidden(int)", "twice(int)", "twice(float)",
                                "void cub::CUB_300001_SM_900::k<cuda::std::__4::plus<void>, float "
                                "const*>(void (*)(int))"}) {
    kernels.push_back({.symbol = Format("symbol{}", kernels.size()), .signature = signature});
  }
  kernels[2].expressions = {"ns::scale<Index, 2 * 4>"};
  for (const auto& [name, index] :
       std::map<std::string, size_t>{{"saxpy", 0},
                                     {"symbol1", 1},
                                     {"ns::scale<float,4>", 1},
                                     {"scale< float, 4 >", 1},
                                     {"scale<size_t, 8>", 2},
                                     {"&ns::scale<Index,2*4>", 2},
                                     {"hidden", 3},
                                     {"twice(float)", 5},
                                     {"cub::k<cuda::std::plus<void>, const float*>", 6},
                                     {"k", 6}}) {
    EXPECT_EQ(NameIndex().Find(kernels, name), index) << name;
  }
  EXPECT_THAT(ErrorOf([&] { NameIndex().Find(kernels, "twice"); }),
              HasSubstr("ambiguous: twice(int), twice(float)"));
  EXPECT_THAT(ErrorOf([&] { NameIndex().Find(kernels, "scale"); }), HasSubstr("ambiguous"));
  EXPECT_THAT(ErrorOf([&] { NameIndex().Find(kernels, "scale<float, 2>"); }),
              AllOf(HasSubstr("has saxpy, ns::scale<float, 4u>"), HasSubstr("instantiated")));
  EXPECT_THAT(ErrorOf([&] { NameIndex().Find(kernels, "axpy"); }), HasSubstr("no kernel 'axpy'"));
}

TEST(Prune, DropsOnlyUnusedVariablesOfLibraries) {
  const std::string kept =
      ".global .align 4 .u32 mine;\n"
      ".global .align 4 .u32 _ZN2ns4mineE;\n"
      ".global .align 4 .u32 _ZN4cute4usedE = 1;\n"
      ".global .align 4 .u32 _ZN4cute7claimedE;\n"
      ".global .align 4 .u32 _ZN4cute5namedE;\n"
      ".const .align 4 .u32 _ZN4cute8constantE;\n"
      "\tmov.u64 %rd1, _ZN4cute4usedE;\n";
  const std::string dropped =
      ".global .align 1 .b8 _ZN11_INTERNAL_x4cuda3std5beginE[1];\n.global .align 4 .u32 _ZN3cub1NE "
      "= 8;\n";
  Vocabulary own;
  own.AddSource("int CAT(cl\\\naim, ed) = f(\"begin\");  // N\n#include <N>\n");
  EXPECT_EQ(PruneLibraryVariables(dropped + kept, {"_ZN4cute5namedE"}, own), kept);
}

TEST(Gpus, TakesNamesAsPeopleTypeThem) {
  for (const auto& [name, sm] :
       std::map<std::string, uint32_t>{{"Quadro RTX 4000", 75},
                                       {"GTX 1080 Ti", 61},
                                       {"gtx1080ti", 61},
                                       {"1080ti", 61},
                                       {"Quadro P400", 61},
                                       {"quadro m1000m", 50},
                                       {"A100", 80},
                                       {"NVIDIA A100-SXM4-80GB", 80},
                                       {"NVIDIA H100 80GB HBM3", 90},
                                       {"Tesla V100-PCIE-16GB", 70},
                                       {"RTX3090", 86},
                                       {"rtx a4000", 86},
                                       {"NVIDIA RTX 6000 Ada Generation", 89},
                                       {"NVIDIA GeForce RTX 4070 Laptop GPU", 89},
                                       {"t4", 75},
                                       {"Jetson Orin Nano", 87},
                                       {"Jetson Nano", 53},
                                       {"orin", 87},
                                       {"RTX PRO 6000 Blackwell Server Edition", 120},
                                       {"GB200", 100},
                                       {"GTX 1060 6GB", 61},
                                       {"A10G", 86},
                                       {"2080 super", 75}}) {
    EXPECT_EQ(FindGpu(name).sm, sm) << name;
  }
  EXPECT_THAT(ErrorOf([] { FindGpu("RTX 4000"); }),
              AllOf(HasSubstr("Quadro RTX 4000 (7.5)"), HasSubstr("RTX 4000 Ada (8.9)")));
  EXPECT_THAT(ErrorOf([] { FindGpu("Titan X"); }), AllOf(HasSubstr("(5.2)"), HasSubstr("(6.1)")));
  EXPECT_THAT(ErrorOf([] { FindGpu("Radeon 7900"); }), HasSubstr("no GPU named"));
}

TEST(Names, OneIndexServesEveryLookup) {
  std::vector<KernelFacts> kernels;
  Strings variables;
  for (int i = 0; i < 5000; ++i) {
    kernels.push_back({.symbol = Format("s{}", i), .signature = Format("a::b::k{}(int)", i)});
    variables.push_back(Format("_ZN1a5v{:04}E", i));
  }
  NameIndex of_kernels;
  NameIndex of_variables;
  for (size_t i = 0; i < kernels.size(); ++i) {
    ASSERT_EQ(of_kernels.Find(kernels, Format("s{}", i)), i);
    ASSERT_EQ(of_kernels.Find(kernels, Format("b::k{}", i)), i);
    ASSERT_EQ(of_variables.Find(variables, Format("v{:04}", i)), i);
  }
}

}  // namespace
}  // namespace archd::impl::test
