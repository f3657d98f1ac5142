// Dependencies point one way.
#include <filesystem>
#include <map>
#include <set>

#include "common/base/files.h"
#include "common/model/scan.h"
#include "tests/support/fixture.h"

namespace archd::impl::test {
namespace {

// For each folder, the others that it includes from. gRPC counts as one.
std::map<std::string, std::set<std::string>> Dependencies() {
  std::map<std::string, std::set<std::string>> graph;
  for (const char* top : {"common", "client", "server"}) {
    for (const auto& file : std::filesystem::recursive_directory_iterator(SourcePath(top))) {
      if (!IsOneOf(file.path().extension().string(), ".cc .h")) continue;
      const std::string folder = file.path().parent_path().lexically_relative(SourcePath("."));
      for (const Include& include : ScanIncludes(ReadFile(file.path()))) {
        if (include.name.starts_with("grpc")) graph[folder].insert("grpc");
        if (!include.angled && FolderOf(include.name) != folder)
          graph[folder].emplace(FolderOf(include.name));
      }
    }
  }
  return graph;
}

TEST(Layers, ClientAndServerAreApartAndOnlyTwoFoldersSeeGrpc) {
  Strings with_grpc;
  for (const auto& [folder, others] : Dependencies()) {
    if (others.contains("grpc")) with_grpc.push_back(folder);
    for (const std::string& other : others) {
      EXPECT_TRUE(!IsOneOf(other.substr(0, 6), "client server") ||
                  other.starts_with(folder.substr(0, 6)))
          << folder << " includes " << other;
    }
  }
  EXPECT_THAT(with_grpc, ElementsAre("client/agent", "server/rpc"));
}

TEST(Layers, NoFolderDependsOnItself) {
  auto left = Dependencies();
  ASSERT_GT(left.size(), 20);
  while (std::erase_if(left, [&](const auto& folder) {
           return std::ranges::none_of(folder.second,
                                       [&](const auto& other) { return left.contains(other); });
         }) != 0) {
  }
  EXPECT_THAT(left, IsEmpty());
}

}  // namespace
}  // namespace archd::impl::test
