#include "client/launcher/manifest.h"

#include <fcntl.h>

#include "common/base/compress.h"

namespace archd::impl::launcher {
namespace {

constexpr size_t kFingerprintBytes = 3;

void ForEach(const std::string& list, const auto& visit) {
  for (size_t at = 0; at < list.size(); at += strlen(&list[at]) + 1) visit(&list[at]);
}

}  // namespace

Evaluation::Evaluation(std::string_view note, const Call& call, DigestTable& digests) {
  manifest = Decode<Manifest>(Decompress(note));
  std::string contents;
  for (const Manifest::Folder& folder : manifest.folders) {
    const std::string path = call.places.Concrete(folder.path);
    const Fd handle(open(path.empty() ? "." : path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    const auto object = [&](const char* name, const char* verdict) {
      objections.push_back(Format("{} {}", JoinPath(path, name), verdict));
    };
    const auto add = [&](const char* name, DigestTable::Kind kind) {
      const std::optional<Digest> digest = digests.Of(handle.get(), name, kind);
      if (!digest) object(name, "is gone");
      contents += digest.value_or(Digest()).bytes();
      fingerprints.append(contents, contents.size() - sizeof(Digest), kFingerprintBytes);
    };
    ForEach(folder.sources, [&](const char* name) { add(name, DigestTable::Kind::kSource); });
    ForEach(folder.programs, [&](const char* name) { add(name, DigestTable::Kind::kProgram); });
    struct stat status {};
    ForEach(folder.folders, [&](const char* name) {
      if (fstatat(handle.get(), name, &status, 0) != 0 || !S_ISDIR(status.st_mode))
        object(name, "is no longer a folder");
    });
    ForEach(folder.absent, [&](const char* name) {
      if (handle && fstatat(handle.get(), name, &status, 0) == 0) object(name, "is new");
    });
  }
  for (const uint32_t place : manifest.pins.places) {
    if (place >= call.places.folders().size()) Fail(Code::kInvalid, "a manifest pins no place");
    pinned.push_back(call.places.folders()[place]);
  }
  if (manifest.pins.working_folder) pinned.push_back(RealPath("."));
  if (manifest.pins.identity) pinned.push_back(call.Identity());
  package = KeyBuilder("nvcc result")
                .Add("call", call.key)
                .Add("manifest", note)
                .Add("contents", contents)
                .AddEach("pinned", pinned)
                .Finish();
}

Strings Evaluation::Differences(const Call& call, std::string_view old_fingerprints,
                                const Strings& old_pinned) const {
  Strings differences = objections;
  const std::string missing(kFingerprintBytes, '\0');
  size_t at = 0;
  for (const Manifest::Folder& folder : manifest.folders) {
    ForEach(folder.sources + folder.programs, [&](const char* name) {
      const std::string now = fingerprints.substr(at, kFingerprintBytes);
      if (at < old_fingerprints.size() && now != missing &&
          old_fingerprints.substr(at, kFingerprintBytes) != now)
        differences.push_back(JoinPath(call.places.Concrete(folder.path), name) + " changed");
      at += kFingerprintBytes;
    });
  }
  for (size_t pin = 0; pin < std::min(pinned.size(), old_pinned.size()); ++pin) {
    if (pinned[pin] != old_pinned[pin]) {
      differences.push_back(
          Format("the output depends on a path that was {} and is {}; see "
                 "ARCHD_BASE_DIR",
                 old_pinned[pin], pinned[pin]));
    }
  }
  return differences;
}

std::string MakeNote(const Manifest& manifest) { return Compress(Encode(manifest), 7); }

}  // namespace archd::impl::launcher
