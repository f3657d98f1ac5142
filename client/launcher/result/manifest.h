// What a compile depended on beyond its call's key, without the contents: a client fills those in
// from its own disk, and so arrives at the key of the package that is right for it.
#pragma once

#include "client/launcher/call/nvcc_call.h"
#include "client/launcher/result/package.h"

namespace archd::impl::launcher {

// Paths are abstract (path_remapper.h). Lists are texts with a NUL after each entry: they have
// thousands.
struct Manifest {
  struct Folder {
    std::string path;
    std::string sources;
    std::string programs;
    std::string folders;
    std::string absent;

    static void Fields(auto& m, auto visit) {
      visit(Field{1, m.path}, Field{2, m.sources}, Field{3, m.programs}, Field{4, m.folders},
            Field{5, m.absent});
    }
  };
  // What of the call's surroundings reached the output.
  struct PathDependencies {
    std::vector<uint32_t> roots;
    bool working_folder = false;
    bool identity = false;

    static void Fields(auto& m, auto visit) {
      visit(Field{1, m.roots}, Field{2, m.working_folder}, Field{3, m.identity});
    }
  };

  std::vector<Folder> folders;
  PathDependencies pins;
  std::string dependencies;  // For the depfile, in its order.
  WrapperCalls wrapper_calls;

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.folders}, Field{2, m.pins}, Field{3, m.dependencies},
          Field{4, m.wrapper_calls});
  }
};

// A manifest, held against this machine.
struct Evaluation {
  // `note` is the encoded and compressed manifest. Throws kInvalid or Uncached.
  Evaluation(std::string_view note, const NvccCall& call, DigestTable& digests);

  // The first bytes of each file's digest, kept in a package to explain later misses.
  std::string Fingerprints() const;
  // Which inputs differ from those of the `old` package.
  Strings Differences(const Package& old) const;

  const NvccCall& call;
  DigestTable& digests;
  Manifest manifest;
  Strings pinned;
  const WrapperRun::Outcome* wrapped = nullptr;  // If the host compiler is a wrapper.
  std::optional<Digest> package;                 // Empty if a file is gone or new.
};

std::string MakeNote(const Manifest& manifest);

}  // namespace archd::impl::launcher
