// archd-nvcc against plain nvcc: the same files, messages and status, cold and warm.
#include <filesystem>
#include <regex>

#include "common/base/digest.h"
#include "tests/support/launching.h"

namespace archd::impl::test {
namespace {

namespace fs = std::filesystem;

struct Line {
  const char* name;
  Strings words;
  const char* cold = "miss";
  const char* toolkit = "";
};
void PrintTo(const Line& line, std::ostream* out) { *out << Join(line.words, " "); }

Strings Words(std::string_view text, const Strings& more = {}) {
  const auto pieces = Split(text, " ");
  Strings words(pieces.begin(), pieces.end());
  Append(words, more);
  return words;
}

class Differential : public WithDaemon, public ::testing::WithParamInterface<Line> {
 protected:
  // Every file of a new tree after the command has run there, and what it printed.
  std::map<std::string, std::string> Observe(bool launched, std::string* how = nullptr) {
    RemoveTree(Path("tree"));
    Write("tree/inc dir/a b.h", "#pragma once\n#define FROM_HEADER 3\n");
    Write("tree/system/s.h", "#include \"t.h\"\n");
    Write("tree/system/t.h", "inline int T() { return 1; }\n");
    Write("tree/first.h", "#define FIRST 1\n");
    Write("tree/flags.rsp", "-I\"inc dir\"\r\n-DRSP=1 -isystem=system\n");
    Write("tree/host.cpp", "#include <s.h>\nconst char* File() { int unused; return __FILE__; }\n");
    Write("tree/bad.cu", "__global__ void k() { missing(); }\n");
    Write("tree/big.cu",
          "__global__ void k(int* x) { __shared__ int s[99999]; *x = s[*x]; s[1]++; }\n");
    Write("tree/k.cu", Format("// {}\n", GetParam().name) + std::string(R"(#include <a b.h>
#include <s.h>
#include <cassert>
#ifndef TEXT
#define TEXT "none"
#endif
namespace { __global__ void hidden(float* x) { int unused; assert(x); *x = sinf(*x) * FROM_HEADER; } }
const char* Run(float* x) { hidden<<<1, 1>>>(x); return TEXT __FILE__; }
)"));
    fs::create_directories(Path("tree/out"));
    for (const auto& entry : fs::recursive_directory_iterator(Path("tree")))
      fs::last_write_time(entry, start_);  // Line information holds it.
    Strings command = NvccCommand("--frandom-seed=1 --objdir-as-tempdir", launched);
    if (*GetParam().toolkit != 0) command[launched ? 1 : 0] = DepsPath(GetParam().toolkit);
    Append(command, {"-I", "inc dir", "-isystem", Path("tree/system")});
    for (const std::string& word : GetParam().words)
      command.push_back(ReplaceAll(word, "@", Path("tree")));
    const Launched run = CountLaunches("tree", command);
    if (how != nullptr) *how = run.how();
    std::map<std::string, std::string> seen = {
        {"status", std::to_string(run.output.status)},
        {"out", run.output.out},
        {"err", std::regex_replace(run.output.err, std::regex("time = .* ms"), "")}};
    for (const auto& entry : fs::recursive_directory_iterator(Path("tree"))) {
      // nvcc forgets to remove these.
      const std::string suffix = entry.path().extension();
      if (!entry.is_regular_file() || (!launched && (suffix == ".ltoir" || suffix == ".ii")))
        continue;
      const std::string bytes = ReadFile(entry.path());
      seen[entry.path()] = Format("{:o} {}", static_cast<int>(entry.status().permissions()),
                                  bytes.contains({"\0", 1}) ? Digest::Of(bytes).Short() : bytes);
    }
    return seen;
  }

 private:
  const fs::file_time_type start_ = fs::file_time_type::clock::now();
};

TEST_P(Differential, GivesWhatNvccGives) {
  const auto plain = Observe(false);
  const bool cached = GetParam().cold == std::string("miss");
  std::string how;
  for (const char* expected :
       {GetParam().cold, cached ? "local hit" : GetParam().cold, "shared hit"}) {
    const auto launched = Observe(true, &how);
    EXPECT_EQ(how, expected) << Ctl({"explain"}).out;
    EXPECT_EQ(launched.size(), plain.size());
    for (const auto& [name, value] : plain)
      EXPECT_EQ(launched.contains(name) ? launched.at(name) : "missing", value)
          << name << ", " << how;
    if (!cached) break;
    if (how == "local hit") NewNode();
  }
}

const Line kLines[] = {
    {"Object", Words("-c k.cu -MD -MP")},
    {"TwoArchitectures",
     Words("-c @/k.cu -o out/x.o -O3 -Xptxas -v -gencode arch=compute_80,code=sm_80 "
           "-gencode=arch=compute_90,code=[sm_90,compute_90] -MMD")},
    {"AsCMake",
     Words("-forward-unknown-to-host-compiler --options-file flags.rsp -Wall -fPIC "
           "-std=c++17 -MD -MT out/k.cu.o -MF out/k.cu.o.d -x cu -c @/k.cu -o out/k.cu.o")},
    {"AsPyTorch", Words("--generate-dependencies-with-compile --dependency-output k.o.d -c k.cu "
                        "--compiler-options '-fPIC' --expt-relaxed-constexpr -o k.o")},
    {"Separable", Words("-dc k.cu -odir out -MD -t2")},
    {"LinkTime", Words("-dc k.cu -dlto -arch=sm_90")},
    {"PtxOnlyArchitecture", Words("-rdc=true -c k.cu -gencode arch=compute_90,code=compute_90")},
    {"Cubin", Words("-cubin k.cu -arch=sm_90a -lineinfo --use_fast_math -res-usage")},
    {"Ptx", Words("-ptx k.cu -src-in-ptx -lineinfo -include first.h -o out/k.ptx")},
    {"Fatbin", Words("--fatbin k.cu -Xfatbin=-compress-all -MMD -MF deps")},
    {"Debug", Words("-c @/k.cu -g -G")},
    {"Dependencies", Words("-M k.cu -MT target -MP")},
    {"DependenciesToFile", Words("-MM @/k.cu -o out/k.d -odir out")},
    {"HostCode", Words("-c @/host.cpp -Xcompiler -Wall,-O2,-isystem,system")},
    {"HostCodeWithDepfile", Words("-c host.cpp -MD -ccbin g++")},
    {"QuotedMacro", Words("-ptx k.cu -D X -diag-suppress 177,1407", {"-DTEXT=\"a 'b' c\""})},
    {"Cuda12", Words("-c k.cu -arch=sm_61 -MD -ccbin /usr/bin/g++"), "miss", "cuda-12.9/bin/nvcc"},
    {"WarningsAsErrors", Words("-c k.cu -Werror all-warnings -MD"), "compile error"},
    {"SourceError", Words("-c bad.cu"), "compile error"},
    {"AssemblerError", Words("-cubin big.cu"), "compile error"},
    {"MissingHeader", Words("-c k.cu -include nowhere.h -MD"), "compile error"},
    {"MissingSource", Words("-c none.cu"), "unreadable input"},
    {"UnknownOption", Words("-c k.cu --no-such-option"), "unsupported option"},
    {"UnknownArchitecture", Words("-c k.cu -arch=sm_1"), "nvcc refuses the call"},
    {"ShellText", Words("-c host.cpp -DTEXT=$HOME"), "text for the shell"},
    {"Preprocess", Words("-E host.cpp"), "unsupported option"},
    {"ExtraOutput", Words("-c host.cpp -Xcompiler -fstack-usage"), "unsupported option"},
    {"ToDevice", Words("-c host.cpp -o /dev/null"), "output is not a plain file"},
    {"Version", Words("--version"), "unsupported option"},
};

INSTANTIATE_TEST_SUITE_P(Launcher, Differential, ::testing::ValuesIn(kLines),
                         [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace archd::impl::test
