#include "client/launcher/stages/plan.h"

#include <unistd.h>

#include "client/launcher/call/host_options.h"
#include "client/launcher/call/uncached.h"
#include "client/launcher/call/words.h"
#include "common/base/process.h"

namespace archd::impl::launcher {
namespace {

using enum Stage::Kind;

[[noreturn]] void Unknown(std::string_view what) { throw Uncached(Reason::kUnknownPlan, what); }

bool Has(const Strings& words, std::string_view word) {
  return std::ranges::find(words, word) != words.end();
}

// Drops each "tmpxft_PID_00000000-N_", so that equal calls give equal commands and objects.
std::string WithSteadyNames(std::string_view line, std::string_view scratch) {
  std::string steady;
  const std::string lead = Format("{}/", scratch);
  for (size_t at = 0; (at = line.find("tmpxft_")) != std::string_view::npos;) {
    const size_t end = line.find('_', line.find('-', at));
    const std::string_view before = line.substr(0, at);
    if (end == std::string_view::npos || !(before.ends_with(lead) || before.ends_with("_name \"")))
      Unknown(line);
    steady += before;
    line.remove_prefix(end + 1);
  }
  return steady.append(line);
}

class Reader {
 public:
  Reader(const NvccCall& call, const std::string& scratch) : call_(call), scratch_(scratch) {
    for (const std::string& variable : CurrentEnvironment()) SetVariable(variable);
    SetVariable("TMPDIR=" + scratch);
  }

  StagePlan Read(std::string_view listing) {
    while (!listing.empty()) {
      const size_t end = std::min(listing.find('\n'), listing.size() - 1) + 1;
      std::string_view line = listing.substr(0, end);
      listing.remove_prefix(end);
      if (Consume(line, "#$ ")) {
        ReadStep(line.substr(0, line.find('\n')));
      } else {
        plan_.notices += line;
      }
    }
    const Arguments& arguments = call_.arguments;
    if (plan_.stages.empty() || lists_headers_ != arguments.lists_headers) Unknown("no such steps");
    if (arguments.mode != Mode::kDependencies) {
      if (std::erase(plan_.temporary_files, arguments.OutputPath()) == 0) Unknown("another output");
      Stage& last = plan_.stages.back();
      // The host code includes what the others made.
      for (size_t stage = 0; last.kind == kHostCompile && stage + 1 < plan_.stages.size(); ++stage)
        last.after.push_back(stage);
    }
    if (plan_.stages[0].kind == kHostCompile) AddSilentPass();
    for (const auto& [name, value] : variables_)
      plan_.environment.push_back(Format("{}={}", name, value));
    return std::move(plan_);
  }

 private:
  void SetVariable(std::string_view text) {
    const size_t equals = text.find('=');
    variables_[std::string(text.substr(0, equals))] = text.substr(equals + 1);
  }

  void ReadStep(std::string_view line) {
    if (std::string_view rest = line;
        !ConsumeWhile(rest, [](char c) { return IsIdentifierChar(c) || c == '-'; }).empty() &&
        rest.starts_with('='))
      return SetVariable(line);
    if (line.starts_with("rm ")) return;
    // With --threads, nvcc collects each command's messages in files.
    line = line.substr(0, line.ends_with("_stderr") ? line.rfind(" > ") : line.size());
    if (Consume(line, "-- Filter Dependencies --")) {
      Consume(line, " > ");
      if (std::exchange(lists_headers_, true) || line != call_.arguments.DepfilePath())
        Unknown(line);
      return;
    }
    const bool in_cicc_path = Consume(line, "\"$CICC_PATH/cicc\" ");
    Stage stage{.words = SplitCommand(WithSteadyNames(line, scratch_))};
    if (in_cicc_path) stage.words.insert(stage.words.begin(), variables_["CICC_PATH"] + "/cicc");
    if (stage.words.empty()) Unknown(line);
    stage.words[0] = FindTool(stage.words[0], variables_["PATH"]);
    stage.kind = KindOf(stage.words);
    if (stage.kind == kPreprocess && lists_headers_) Unknown("a pass after the depfile");
    FindFiles(stage);
    Rebase(stage);
    plan_.stages.push_back(std::move(stage));
  }

  Stage::Kind KindOf(const Strings& words) {
    if (FileStamp::Of(words[0]) == FileStamp::Of(call_.compilers.host)) {
      for (std::string_view word : words) {
        if (Consume(word, "-D__CUDACC_VER_MAJOR__="))
          plan_.major_version = ParseNumber(word).value_or(0);
        if (Consume(word, "-D__CUDACC_VER_MINOR__="))
          plan_.minor_version = ParseNumber(word).value_or(0);
      }
      if (Has(words, "-E") != Has(words, "-c"))
        return Has(words, "-E") ? kPreprocess : kHostCompile;
    }
    // One from elsewhere was found on PATH, which is in no key.
    if (!IsWithin(words[0], call_.compilers.toolkit)) Unknown(words[0]);
    const std::string_view name = NameOf(words[0]);
    if (name == "cudafe++") return kSplit;
    if (name == "cicc") return kDeviceCompile;
    if (name == "ptxas") return kAssemble;
    if (name == "tileiras") return kAssembleTiles;
    if (name == "fatbinary") return kPack;
    Unknown(words[0]);
  }

  void FindFiles(Stage& stage) {
    const auto write = [&](const std::string& path, bool needed) {
      if (!writers_.try_emplace(path, plan_.stages.size()).second) Unknown(path);
      plan_.temporary_files.push_back(path);
      (needed ? stage.writes : stage.unused).push_back(path);
    };
    const bool makes_id = Has(stage.words, "--gen_module_id_file");
    for (size_t at = 1; at < stage.words.size(); ++at) {
      const std::string& word = stage.words[at];
      const std::string& before = stage.words[at - 1];
      std::string_view value = word;
      if (before == "--module_id_file_name" && makes_id) {
        write(plan_.module_id_file = word, true);
      } else if (before == "-o" || before == "-olto" || before == "--tile_bc_file_name" ||
                 (before == "--stub_file_name" && stage.kind == kDeviceCompile)) {
        write(word, true);
      } else if (before == "--gen_c_file_name" || before == "--gen_device_file_name") {
        write(word, stage.kind == kSplit);
      } else if (Consume(value, "--create=") || Consume(value, "--embedded-fatbin=")) {
        write(std::string(value), true);
      } else {
        if (const size_t mark = value.find(",file="); mark != std::string_view::npos)
          value.remove_prefix(mark + 6);
        const auto writer = writers_.find(value);
        if (writer != writers_.end() && !before.ends_with("stub_file_name")) {
          stage.reads.push_back(writer->first);
          stage.after.push_back(writer->second);
        } else if (word.contains(scratch_ + "/") && word != call_.arguments.OutputPath()) {
          Unknown(word);
        }
      }
    }
    const bool reads_source = stage.runs_host_compiler() && Has(stage.words, call_.source());
    // ptxas also runs just to check PTX.
    if ((stage.writes.empty() && stage.kind != kAssemble) || stage.reads.empty() != reads_source)
      Unknown(Join(stage.words, " "));
  }

  void Rebase(Stage& stage) const {
    for (size_t at = 1; at < stage.words.size(); ++at) {
      std::string& word = stage.words[at];
      const std::string_view before = stage.words[at - 1];
      if (before == "--orig_src_path_name") {
        if (call_.base.Rebase(word) != word) word = call_.base.Identify(word);
      } else if (std::string_view source = word;
                 stage.kind == kPack && Consume(source, "--ident=")) {
        word = "--ident=" + call_.base.Rebase(source);
      } else if (before == "--orig_src_file_name" ||
                 (stage.runs_host_compiler() && !writers_.contains(word))) {
        const size_t slash = word.find('/');
        if (slash != std::string::npos &&
            Has({"", "-I", "-isystem", "-iquote", "-idirafter", "-include", "-imacros"},
                word.substr(0, slash)))
          word = word.substr(0, slash) + call_.base.Rebase(word.substr(slash));
      }
    }
  }

  // Host code goes straight to the compiler, but only preprocessed text shows where paths go.
  void AddSilentPass() {
    Stage pass = plan_.stages[0];
    pass.kind = kPreprocess;
    pass.silent = true;
    pass.writes = {scratch_ + "/host.ii"};
    *std::ranges::find(pass.words, "-c") = "-E";
    *std::ranges::find(pass.words, call_.arguments.OutputPath()) = pass.writes[0];
    plan_.stages.push_back(std::move(pass));
  }

  const NvccCall& call_;
  const std::string& scratch_;
  StagePlan plan_;
  std::map<std::string, std::string> variables_;
  std::map<std::string, size_t, std::less<>> writers_;
  bool lists_headers_ = false;
};

}  // namespace

StagePlan StagePlan::Read(const NvccCall& call, const std::string& scratch,
                          std::string_view listing) {
  return Reader(call, scratch).Read(listing);
}

StagePlan StagePlan::For(const NvccCall& call, const std::string& scratch) {
  Strings environment = CurrentEnvironment();
  SetVariable(environment, "TMPDIR", scratch);
  Command command{{call.compilers.nvcc, "--dryrun"}, std::move(environment)};
  Append(command.arguments, call.words);
  const Finished finished = Run(command);
  if (finished.status != 0) throw Uncached(Reason::kNvccRefuses, Trim(finished.output));
  return Read(call, scratch, finished.output);
}

void StagePlan::UnwrapHostCompiler(NvccCall& call, const std::string& scratch,
                                   DigestTable& digests) {
  std::vector<Strings> commands;
  for (const Stage& stage : stages) {
    if (stage.runs_host_compiler()) commands.push_back(stage.words);
  }
  wrapper_calls = WrapperRun::Describe(call, commands, environment, scratch);
  const WrapperRun::Outcome& outcome = call.RunHostWrapper(wrapper_calls, scratch).Finish(digests);
  auto invocation = outcome.invocations.begin();
  for (Stage& stage : stages) {
    if (stage.runs_host_compiler()) stage.unwrapped = *invocation++;
  }
  ReadWrapperOptions(outcome.added_options, call.arguments);
  for (const std::string& word : outcome.added_options) call.literal_text.append("\n").append(word);
}

}  // namespace archd::impl::launcher
