#include "client/launcher/call/host_wrapper.h"

#include <fcntl.h>

#include "client/launcher/call/nvcc_call.h"
#include "client/launcher/call/uncached.h"
#include "common/wrapper/variables.h"

namespace archd::impl::launcher {
namespace {

constexpr std::string_view kScratchMark = "\x03";
constexpr std::string_view kOutputMark = "\x04";
// nvcc puts its own folders in front of these. The mark stands for what the caller had.
constexpr std::string_view kSearchPaths = "PATH LD_LIBRARY_PATH";
constexpr std::string_view kInheritedMark = "\x05";

std::string AbstractWord(const NvccCall& call, std::string_view scratch, std::string_view word) {
  if (word == call.arguments.OutputPath()) return std::string(kOutputMark);
  const std::string text = ReplaceAll(word, scratch, kScratchMark);
  const size_t slash = std::min(text.find('/'), text.size());  // After "-I", for one.
  const bool starts_path =
      text.starts_with('-') || slash == 0 || text.substr(0, slash).contains('=');
  return starts_path ? text.substr(0, slash) + call.remapper.AbstractText(text.substr(slash))
                     : call.remapper.AbstractText(text);
}

std::string ConcreteWord(const NvccCall& call, std::string_view scratch, std::string_view word) {
  if (word == kOutputMark) return call.arguments.OutputPath();
  return ReplaceAll(call.remapper.Concrete(word), kScratchMark, scratch);
}

std::string OutputOf(const Strings& words) {
  const auto flag = std::ranges::find(words.rbegin(), words.rend(), "-o");
  if (flag == words.rbegin() || flag == words.rend())
    Fail(Code::kInvalid, "a call of the host compiler has no output");
  return *std::prev(flag);
}

}  // namespace

WrapperCalls WrapperRun::Describe(const NvccCall& call, const std::vector<Strings>& commands,
                                  const Strings& environment, const std::string& scratch) {
  WrapperCalls calls;
  for (const Strings& words : commands) {
    std::string& command = calls.commands.emplace_back();
    for (const std::string& word : std::span(words).subspan(1))
      command.append(AbstractWord(call, scratch, word)) += '\0';
  }
  for (std::string variable : environment) {
    const std::string name = variable.substr(0, variable.find('='));
    const std::string inherited = GetEnv(name.c_str());
    if (variable.substr(name.size() + 1) == inherited) continue;
    if (IsOneOf(name, kSearchPaths) && variable.ends_with(inherited))
      variable.replace(variable.size() - inherited.size(), inherited.size(), kInheritedMark);
    calls.variables.push_back(AbstractWord(call, scratch, variable));
  }
  return calls;
}

WrapperRun::Probe::Probe(const Strings& words, const Strings& environment)
    : given(words),
      output(OutputOf(words)),
      output_before(FileStamp::Of(output)),
      running(words, environment, output) {}

WrapperRun::WrapperRun(const NvccCall& call, const WrapperCalls& calls, std::string scratch)
    : call_(call), scratch_(std::move(scratch)) {
  if (scratch_.empty()) scratch_ = own_scratch_.emplace("archd-nvcc").path();
  Strings environment = CurrentEnvironment();
  for (const std::string& abstract : calls.variables) {
    const std::string variable = ConcreteWord(call, scratch_, abstract);
    const std::string name = variable.substr(0, variable.find('='));
    SetVariable(environment, name,
                ReplaceAll(GetVariable({variable}, name), kInheritedMark, GetEnv(name.c_str())));
  }
  for (const std::string& command : calls.commands) {
    Strings words = {call.compilers.host};
    ForEachName(command,
                [&](const char* word) { words.push_back(ConcreteWord(call, scratch_, word)); });
    probes_.emplace_back(words, environment);
  }
}

const WrapperRun::Outcome& WrapperRun::Finish(DigestTable& digests) {
  using enum DigestTable::Kind;
  if (outcome_) return *outcome_;
  Outcome outcome;
  KeyBuilder key("host compiler calls");
  const auto add = [&](const char* tag, const Strings& words) {
    for (const std::string& word : words) key.Add(tag, AbstractWord(call_, scratch_, word));
  };
  for (Probe& probe : probes_) {
    try {
      outcome.invocations.push_back(probe.running.Finish());
    } catch (const Error& error) {
      throw Uncached(Reason::kWrapperDoesMore, error.what());
    }
    if (FileStamp::Of(probe.output) != probe.output_before)
      throw Uncached(Reason::kWrapperDoesMore, "it writes " + probe.output);
    const auto& [arguments, environment, wrappers, out, err] = outcome.invocations.back();
    const std::string assembler = FindOnPath("as", GetVariable(environment, "PATH"));
    key.Add("program", RequireDigest(digests, arguments[0], kProgram))
        .Add("assembler", digests.Of(AT_FDCWD, assembler.c_str(), kProgram).value_or(Digest()));
    add("argument", arguments);
    add("variable", CompilerVariables(environment));
    add("message", {out, err});
    Strings native;
    for (const std::string& word : std::span(arguments).subspan(1)) {
      if (word.starts_with("-m") && word.contains("=native")) native.push_back(word);
      if (!std::ranges::contains(probe.given, word) &&
          !std::ranges::contains(outcome.added_options, word))
        outcome.added_options.push_back(word);
    }
    if (!native.empty()) add("native CPU", {NativeCpu(arguments[0], native)});
  }
  outcome.digest = key.Finish();
  return outcome_.emplace(std::move(outcome));
}

}  // namespace archd::impl::launcher
