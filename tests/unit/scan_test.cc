#include "common/model/scan.h"

#include <filesystem>
#include <random>
#include <set>

#include "client/core/headers.h"
#include "tests/support/fixture.h"

namespace archd::impl::test {
namespace {

std::string Names(std::string_view text) {
  Strings names;
  for (const Include& include : ScanIncludes(text))
    names.push_back((include.angled ? "<" : "") + include.name);
  return Join(names, " ");
}

TEST(Scan, SeesEveryLiteralInclude) {
  EXPECT_EQ(Names("#include \"a.h\"\n  #  include<b.h>\n#if 0\n#include \"c.h\"\n#endif\n/* */ # "
                  "/* */ include \\\n \"d.h\""),
            "a.h <b.h c.h d.h");
  EXPECT_EQ(
      Names("#if __has_include(<a.h>) || __has_include ( \"b.h\" )\n#endif\n#include_next <c.h>\n"),
      "<a.h b.h <c.h");
  EXPECT_EQ(Names("int n = 1'000; char q = '\"';\n#error don't\n#include \"a.h\"\nauto s = "
                  "\"/*\";\n#include \"b.h\"\n"),
            "a.h b.h");
}

TEST(Scan, PassesOverCommentsAndStrings) {
  EXPECT_EQ(Names("/*\n#include \"a.h\"\n*/\n// \\\n#include \"b.h\"\nauto s = R\"x(\n#include "
                  "\"c.h\"\n)x\";\n#include MACRO\n"),
            "");
}

TEST(Scan, LeadingIncludesEndAtTheLastBalancedOne) {
  const auto prefix = [](std::string_view text) {
    const std::vector<LeadingInclude> includes = LeadingIncludes(text);
    return text.substr(0, includes.empty() ? 0 : includes.back().end);
  };
  EXPECT_EQ(
      prefix("// c\n#define A\n#include <a>\n#ifndef S\n#define S\n#endif\nint x;\n#include <b>\n"),
      "// c\n#define A\n#include <a>\n");
  EXPECT_EQ(prefix("#if A\n#include <a>\n#endif\nint x;"), "#if A\n#include <a>\n#endif\n");
  EXPECT_EQ(prefix("#ifndef GUARD\n#include <a>\nint x;\n#endif\n"), "");
  EXPECT_EQ(prefix("#line 5\n#include <a>\n"), "");
}

using Collecting = InWorld;

// Random trees of headers, with shadowing, "..", dead branches and odd spellings.
TEST_F(Collecting, FindsAllThatNvccReads) {
  const Strings folders = {"src", "src/sub", "a", "a/sub", "b", "shared"};
  for (unsigned seed = 0; seed < Scale("TEST_SEEDS", 4); ++seed) {
    std::minstd_rand random(seed + 1);
    const std::string top = Format("tree{}/", seed);
    const auto includes = [&](size_t below) {
      std::string text;
      for (int i = 0; i < 4 && below > 0; ++i) {
        const std::string name =
            Format("{}h{}.h", Strings{"", "", "sub/", "../shared/", "./", "sub/../"}[random() % 6],
                   random() % below);
        const std::string operand = random() % 2 == 0 ? "\"" + name + "\"" : "<" + name + ">";
        const std::string directive =
            Strings{"#include ", " # include", "#/**/include \\\n"}[random() % 3] + operand;
        text += Format("#if {} && __has_include({})\n{}\n#endif\n", random() % 4 != 0, operand,
                       directive);
      }
      return text;
    };
    for (size_t number = 0; number < 12; ++number) {
      for (const std::string& folder : folders) {
        if (random() % 2 == 0)
          Write(Format("{}{}/h{}.h", top, folder, number),
                Format("#pragma once\n// {} {}\n", folder, number) + includes(number));
      }
    }
    const std::string text = includes(12) + includes(12);
    const Output nvcc = Execute({CudaPath("bin/nvcc"), "-MM", "-I", top + "a", "-I", top + "b",
                                 Write(top + "src/k.cu", text)});
    ASSERT_EQ(nvcc.status, 0) << nvcc;

    Disk disk("");
    const Roots roots = {{"", Path(top + "src")}, {"", Path(top + "a")}, {"", Path(top + "b")}};
    std::set<std::string> found;
    for (const File& file : CollectHeaders(disk, roots, ScanIncludes(text), {}).set.files) {
      const auto [root, rest] = LogicalPath::Split(file.path);
      found.insert(RealPath(JoinPath(roots[root].folder, rest)));
    }
    size_t read = 0;
    for (const std::string_view word : Split(nvcc.out, " \\\n")) {
      if (!word.contains(top) || !word.ends_with(".h")) continue;
      EXPECT_EQ(found.count(RealPath(std::string(word))), 1) << word;
      ++read;
    }
    EXPECT_GT(read, 0) << seed;
  }
}

TEST_F(Collecting, NeverSendsWhatTheDaemonAsksForOutsideTheFolders) {
  Write("secret.h", "");
  Write("src/.git/config", "");
  Write("src/x.h", "");
  Write("inc/y.h", "");
  Disk disk("");
  const Roots roots = {{"src", Path("src")}, {"inc", Path("inc")}};
  EXPECT_THAT(
      FindPresent(disk, roots, GroupAbsent({"0/x.h", "0/no.h", "0/../inc/y.h", "1/no/x.h"})),
      ElementsAre("0/../inc/y.h", "0/x.h"));
  for (const char* path : {"0/../secret.h", "0/.git/config", "1/../src/../secret.h"}) {
    EXPECT_THAT(ErrorOf([&] { FindPresent(disk, roots, GroupAbsent({path})); }),
                HasSubstr("is not sent"))
        << path;
  }
  EXPECT_THAT(FindPresent(disk, roots, GroupAbsent({"0/" + Path("secret.h")})), IsEmpty());
}

}  // namespace
}  // namespace archd::impl::test
