#include "client/launcher/result/manifest.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/base/compress.h"

namespace archd::impl::launcher {
namespace {

constexpr size_t kFingerprintBytes = 3;

using enum DigestTable::Kind;

// Visits each file with its path and its present digest.
void ForEachFile(const Evaluation& evaluation, const auto& visit) {
  for (const Manifest::Folder& folder : evaluation.manifest.folders) {
    for (const DigestTable::Kind kind : {kSource, kProgram}) {
      ForEachName(kind == kSource ? folder.sources : folder.programs, [&](const char* name) {
        const std::string path = JoinPath(evaluation.call.remapper.Concrete(folder.path), name);
        visit(path, evaluation.digests.Of(AT_FDCWD, path.c_str(), kind));
      });
    }
  }
}

}  // namespace

Evaluation::Evaluation(std::string_view note, const NvccCall& its_call, DigestTable& table)
    : call(its_call), digests(table), manifest(Decode<Manifest>(Decompress(note))) {
  for (const uint32_t root : manifest.pins.roots) {
    if (root >= call.remapper.folders().size())
      Fail(Code::kInvalid, "a manifest names a folder that the call lacks");
    pinned.push_back(call.remapper.folders()[root]);
  }
  if (manifest.pins.working_folder) pinned.push_back(RealPath("."));
  if (manifest.pins.identity) pinned.push_back(call.Identity());

  // The wrapper runs while the files are looked at.
  WrapperRun* wrapper =
      call.compilers.host_is_wrapper ? &call.RunHostWrapper(manifest.wrapper_calls) : nullptr;
  KeyBuilder key("nvcc result");
  for (const Manifest::Folder& folder : manifest.folders) {
    const std::string path = call.remapper.Concrete(folder.path);
    const Fd handle(open(path.empty() ? "." : path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    const auto sources = digests.OfAll(handle.get(), folder.sources, kSource);
    const auto programs = digests.OfAll(handle.get(), folder.programs, kProgram);
    bool holds = sources && programs && digests.LacksAll(handle.get(), folder.absent);
    ForEachName(folder.folders,
                [&](const char* name) { holds = holds && IsFolder(JoinPath(path, name)); });
    if (!holds) return;
    key.Add("sources", *sources).Add("programs", *programs);
  }
  if (wrapper != nullptr) {
    wrapped = &wrapper->Finish(digests);
    key.Add("host compiler calls", wrapped->digest);
  }
  package = key.Add("call", call.key).Add("manifest", note).AddEach("pinned", pinned).Finish();
}

std::string Evaluation::Fingerprints() const {
  std::string fingerprints;
  ForEachFile(*this, [&](const std::string& /*path*/, const std::optional<Digest>& digest) {
    fingerprints += digest.value_or(Digest()).bytes().substr(0, kFingerprintBytes);
  });
  return fingerprints;
}

Strings Evaluation::Differences(const Package& old) const {
  std::string_view old_fingerprints = old.fingerprints;
  const Strings& old_pinned = old.pinned;
  Strings differences;
  if (wrapped != nullptr && !old.wrapped.empty() && wrapped->digest != old.wrapped) {
    differences.push_back(Format("the wrapper {} runs something else than before: now {} {}",
                                 call.compilers.host, wrapped->invocations.at(0).arguments[0],
                                 Join(wrapped->added_options, " ")));
  }
  ForEachFile(*this, [&](const std::string& path, const std::optional<Digest>& digest) {
    const std::string_view before = old_fingerprints.substr(0, kFingerprintBytes);
    old_fingerprints.remove_prefix(before.size());
    if (!digest || !digest->bytes().starts_with(before))
      differences.push_back(path + (digest ? " changed" : " is gone"));
  });
  for (const Manifest::Folder& folder : manifest.folders) {
    ForEachName(folder.absent, [&](const char* name) {
      const std::string path = JoinPath(call.remapper.Concrete(folder.path), name);
      if (access(path.c_str(), F_OK) == 0) differences.push_back(NormalPath(path) + " is new");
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
