// Looks a call up in the caches, and writes the outputs of a hit.
#include "client/launcher/compile.h"
#include "client/launcher/result/manifest.h"
#include "client/launcher/result/outputs.h"

namespace archd::impl::launcher {
namespace {

Answer Deliver(const NvccCall& call, const Manifest& manifest, const Package& package) {
  const Outputs outputs = package.UnpackOutputs();
  Answer answer{
      0,
      call.remapper.Concrete(outputs.notices),
      {call.remapper.Concrete(outputs.messages.out), call.remapper.Concrete(outputs.messages.err)}};
  answer.messages.out += WriteDepfile(call, manifest.dependencies);
  if (call.arguments.mode != Mode::kDependencies)
    WriteOutput(call.arguments.OutputPath(), outputs.file);
  return answer;
}

}  // namespace

std::optional<Answer> LookUp(const NvccCall& call, Context& context, Strings& reasons) {
  using From = Published::From;
  Published& published = context.published;
  std::map<std::string, Evaluation> evaluations;
  std::vector<Pointer> tried;
  for (const From from : {From::kHere, From::kDaemon, From::kBucket}) {
    for (Pointer& pointer : published.List(from, call.key)) {
      if (from == From::kBucket && evaluations.contains(pointer.note)) continue;
      const Evaluation& evaluation =
          evaluations.try_emplace(pointer.note, pointer.note, call, context.digests).first->second;
      const Published::CachedPackage* found =
          evaluation.package ? published.Get(*evaluation.package, from != From::kHere) : nullptr;
      if (found == nullptr) {
        tried.push_back(std::move(pointer));
        continue;
      }
      const auto package = Decode<Package>(found->body);
      Answer answer = Deliver(call, evaluation.manifest, package);
      if (from != From::kHere || found->from == From::kDaemon)
        published.Keep(*evaluation.package, {call.key, pointer.note});
      ++context.counts[found->from == From::kHere ? "local_hits" : "shared_hits"];
      context.counts["saved_ms"] += package.millis;
      return answer;
    }
  }

  for (const Pointer& pointer : tried) {
    const Published::CachedPackage* found = published.Get(pointer.package, false);
    const Package old = found != nullptr ? Decode<Package>(found->body) : Package();
    Strings differences = evaluations.at(pointer.note).Differences(old);
    if (!differences.empty() && (reasons.empty() || differences.size() < reasons.size()))
      reasons = std::move(differences);
  }
  return {};
}

}  // namespace archd::impl::launcher
