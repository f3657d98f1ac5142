// Seeded sources and edits, built by a daemon with its fast paths and by one without.
#include <filesystem>
#include <random>

#include "common/image/fatbin.h"
#include "tests/support/fixture.h"

namespace archd::impl::test {
namespace {

// In these, @ becomes a number that no other piece has, and ~ a small one. V and W come from -D.
constexpr auto kPieces = std::to_array<std::string_view>({
    "__device__ int own_@ = ~;",
    "static __device__ int own_@[3] = {~, 2, __LINE__};",
    "__constant__ float own_@[2] = {~.5f, sizeof(__FILE__)};",
    "namespace { __device__ int own_@ = ~; __global__ void hidden@(int* p) { *p = own_@; } }",
    "namespace cuda { __device__ float f@(float x) { return x + ~; }\n"
    "__device__ float (*own_@)(float) = f@; }",
    "#define JOIN@(a, b) a##b\nnamespace cuda::std { __device__ int JOIN@(own_, @) = ~; }",
    "#ifdef __cplusplus\nextern \"C\"\n#endif\n__global__ void c@(int* p) { *p = ~; }",
    "template <int N> __device__ __noinline__ int t@() { __shared__ int s[N]; return s[~ % N]; }\n"
    "__global__ void k@(int* p) { *p = t@<~ + 1>() + t@<9>(); }",
    "__global__ void k@(int n) { printf(\"~ %d %s\", n, __func__); assert(n > ~); }",
    "__global__ void k@(int* p) { static int own_calls = ~; int unused; *p = ++own_calls; }",
    "__global__ void k@(int* p) { *p = [=](int x) { return x * ~; }(p[1]); }",
    "struct B@ { virtual __device__ int f() { return ~; } };\n"
    "__global__ void k@(B@* p) { new (p) B@; }",
    "#pragma pack(push, 1)\nstruct S@ { char a; int b; };\n#pragma pack(pop)\n"
    "__device__ S@ own_@ = {1, sizeof(S@)};",
    "#pragma pack(2)",
    "struct U@ { char a; long b; };\n__device__ int own_@ = sizeof(U@);",
    "#pragma nv_diag_suppress 177",
    "#warning number ~",
    "static __device__ int never@() { return ~; }",
    "#undef LAST\n#define LAST ~",
    "#if __has_include(\"optional.h\")\n__device__ int own_@ = ~;\n#endif",
    "#include \"a/once.h\"",
    "#include \"b/once.h\"",
    "#include <cuda/std/limits>",
    "#ifdef W\n__device__ int own_@ = ~;\n#endif",
    // The rest keep a header from serving more than one value or name, and so are rarer.
    "__device__ int own_@ = V + ~;",
    "#if V > 1\n__device__ int own_@ = ~;\n#endif",
    "#define Q@(x) #x\n#define R@(x) Q@(x)\n__device__ char own_@[] = R@(W);",
    "template <class T> __global__ void k@(T* p) {\n#pragma unroll V\n"
    "for (int i = 0; i < p[0]; ++i) p[i + 1] += ~; }\ntemplate __global__ void k@(int*);",
    "#undef W\n#define W ~",
    "__device__ int own_@ = sizeof(__BASE_FILE__);",
    "__device__ int own_@ = missing@;",
});
constexpr size_t kCommonPieces = 24;

class FastPathDifferential : public InWorld {
 protected:
  unsigned Pick(size_t bound) { return random_() % bound; }

  std::string Pieces(unsigned count) {
    std::string text;
    for (; count > 0; --count) {
      const std::string_view piece = kPieces[Pick(Pick(3) == 0 ? kPieces.size() : kCommonPieces)];
      text += ReplaceAll(ReplaceAll(piece, "@", std::to_string(++serial_)), "~",
                         std::to_string(Pick(8)));
      text += '\n';
    }
    return text;
  }

  void WriteHeader(const char* name) { Write(name, "#pragma once\n" + Pieces(1 + Pick(5))); }

  // b is a link to a, or a folder with a header of its own.
  void WriteSecondFolder() {
    std::filesystem::remove_all("b");
    if (Pick(2) == 0) return std::filesystem::create_directory_symlink("a", "b");
    Write("b/once.h", Format("#pragma once\n#undef LAST\n#define LAST {}\n", 100 + Pick(9)));
  }

  void Start(unsigned seed) {
    random_.seed(seed + 1);
    start_ = Format("#define LAST {}\n", seed);
    for (const char* name : {"\"a/once.h\"", "\"b/once.h\"", "<cuda/std/utility>", "\"one.h\""}) {
      if (Pick(4) != 0) start_ += Format("#include {}\n", name);
    }
    start_ += "#include \"two.h\"\n";
    Write("a/once.h", "#pragma once\n#undef LAST\n#define LAST 50\n");
    WriteSecondFolder();
    WriteHeader("one.h");
    WriteHeader("two.h");
    body_ = Pieces(3);
  }

  void Edit() {
    switch (Pick(14)) {
      case 0:
        return WriteHeader("one.h");
      case 1:
        return WriteHeader("two.h");
      case 2:
        return WriteSecondFolder();
      case 3:
        if (!std::filesystem::remove("optional.h")) Write("optional.h", "");
        return;
      case 4:
        name_ = Pick(2) == 0 ? "k.cu" : "another_name.cu";
        return;
      case 5:
      case 6:
      case 7:
        macros_ = {Format("-DV={}", 1 + Pick(4)), Format("-DW=({})", Pick(4))};
        return;
      default:
        body_ = Pieces(Pick(4));
    }
  }

  // The status, the messages, the kernels and the PTX, less the libraries' variables.
  std::string Outcome(const Daemon& daemon) {
    Write(name_, start_ + body_ +
                     "extern \"C\" __global__ void k(int* p) { *p = LAST + V * W + __LINE__; }\n");
    NewNode();
    Strings arguments = {name_, "--compiler", "nvrtc", "--arch", "compute_90", "-o", "k.fatbin"};
    Append(arguments, macros_);
    const Built built = Build(arguments, {"ARCHD_SERVER=" + daemon.address()});
    std::string outcome = Format("{}\n{}\n", built.output.status, built.output.err);
    if (built.output.status != 0) return outcome;
    outcome += built.variant["kernels"].dump(1);
    const std::string ptx = Unpack(OnlyEntry(ReadFile("k.fatbin")));
    for (const std::string_view line : Split(ptx, {"\n\0", 2})) {
      const bool is_own =
          ::testing::Value(std::string(line), ::testing::ContainsRegex("own_[0-9]+E"));
      if (!line.starts_with(".global") || !line.contains("4cuda") || is_own)
        outcome.append(line).push_back('\n');
    }
    return outcome;
  }

 private:
  std::minstd_rand random_;
  unsigned serial_ = 0;
  std::string name_ = "k.cu";
  std::string start_;
  std::string body_;
  Strings macros_ = {"-DV=1", "-DW=2"};
};

TEST_F(FastPathDifferential, EveryEditGivesWhatAPlainCompileGives) {
  const Daemon& plain =
      StartDaemon({"--no-fast-path", "precompiled-headers", "late-macros", "pruning"});
  const Daemon& fast = StartDaemon({"--audit-every", "3"});
  for (unsigned seed = 0; seed < Scale("TEST_SEEDS", 3); ++seed) {
    Start(seed);
    for (int step = 0; step < 10; ++step, Edit()) {
      const std::string expected = Outcome(plain);
      ASSERT_EQ(Outcome(fast), expected) << "seed " << seed << ", step " << step;
      fast.Settle();
    }
  }
  ASSERT_TRUE(Eventually([&] { return fast.Count("auditing") == 0; }, Seconds(300)));
  EXPECT_EQ(plain.Count("precompiled_compiles"), 0);
  EXPECT_GT(fast.Count("precompiled_compiles") * 3, fast.Count("compiles"));
  EXPECT_GT(fast.Count("audits"), 0);
  EXPECT_EQ(fast.Count("audit_differences"), 0);
}

}  // namespace
}  // namespace archd::impl::test
