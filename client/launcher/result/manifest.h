// What a compile depended on beyond its call's key, without the contents: a client fills those in
// from its own disk, and so arrives at the key of the package that is right for it.
#pragma once

#include "client/launcher/call/call.h"
#include "common/base/codec.h"

namespace archd::impl::launcher {

// Paths are abstract (places.h). Lists are texts with a NUL after each entry: they have thousands.
struct Manifest {
  struct Folder {
    std::string path;
    std::string sources;
    std::string programs;
    std::string folders;
    std::string absent;

    static auto Fields(auto& m) {
      return std::tie(m.path, m.sources, m.programs, m.folders, m.absent);
    }
  };
  // What of the call's surroundings reached the output.
  struct Pins {
    std::vector<uint32_t> places;
    bool working_folder = false;
    bool identity = false;

    static auto Fields(auto& m) { return std::tie(m.places, m.working_folder, m.identity); }
  };

  std::vector<Folder> folders;
  Pins pins;
  std::string dependencies;  // For the depfile, in its order.

  static auto Fields(auto& m) { return std::tie(m.folders, m.pins, m.dependencies); }
};

// A manifest, held against this machine.
struct Evaluation {
  // `note` is the encoded and compressed manifest. Throws kInvalid.
  Evaluation(std::string_view note, const Call& call, DigestTable& digests);

  // The first bytes of each file's digest, kept in a package to explain later misses.
  std::string Fingerprints() const;
  // Which inputs differ from those of a package with these fingerprints and pinned values.
  Strings Differences(std::string_view old_fingerprints, const Strings& old_pinned) const;

  const Call& call;
  DigestTable& digests;
  Manifest manifest;
  Strings pinned;
  std::optional<Digest> package;  // Empty if a file is gone or new.
};

std::string MakeNote(const Manifest& manifest);

}  // namespace archd::impl::launcher
