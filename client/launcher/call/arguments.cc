#include "client/launcher/call/arguments.h"

#include <array>
#include <set>

#include "client/launcher/call/host_options.h"
#include "client/launcher/call/uncached.h"
#include "client/launcher/call/words.h"
#include "common/base/process.h"
#include "common/base/resources.h"
#include "common/model/option_table.h"

namespace archd::impl::launcher {
namespace {

// The options that say what a call makes.
struct Phase {
  std::string_view names;
  Mode mode;
  std::string_view suffix;
};
constexpr std::array kPhases = {Phase{"c dc dw", Mode::kObject, ".o"},
                                Phase{"cubin", Mode::kDeviceCode, ".cubin"},
                                Phase{"ptx", Mode::kDeviceCode, ".ptx"},
                                Phase{"fatbin", Mode::kDeviceCode, ".fatbin"},
                                Phase{"optix-ir", Mode::kDeviceCode, ".optixir"},
                                Phase{"ltoir", Mode::kDeviceCode, ".ltoir"},
                                Phase{"tilebc", Mode::kDeviceCode, ".tilebc"},
                                Phase{"tilecubin", Mode::kDeviceCode, ".tile.cubin"},
                                Phase{"tilefatbin", Mode::kDeviceCode, ".tile.fatbin"},
                                Phase{"M MM", Mode::kDependencies, ".o"}};

struct KnownOption {
  std::string_view name;  // The short one, without its dash.
  OptionRule::InLauncher role;
  bool takes_value;
};

// What this does not find is run uncached, or is for the host compiler.
std::optional<KnownOption> Find(std::string_view spelling) {
  const OptionRule* rule = FindRule(spelling);
  if (rule == nullptr || rule->in_launcher == OptionRule::kNotNvccs) return {};
  return KnownOption{
      rule->ShortName(spelling).substr(1), rule->in_launcher,
      rule->arity != OptionRule::kFlag && rule->in_launcher != OptionRule::kUncached};
}

std::string_view WithoutSuffix(std::string_view path) {
  const size_t dot = NameOf(path).rfind('.');
  return dot == std::string_view::npos ? path : path.substr(0, path.rfind('.'));
}

class Parser {
 public:
  Arguments Parse(const Strings& words) {
    ReadText(GetEnv("NVCC_PREPEND_FLAGS"), 1);
    Read(words, 0);
    ReadText(GetEnv("NVCC_APPEND_FLAGS"), 1);
    for (const auto& [word, position] : inputs_) {
      const std::string_view suffix = std::string_view(word).substr(WithoutSuffix(word).size());
      if (seen_.contains("x") || IsOneOf(suffix, ".cu .cpp .cc .cxx .c")) {
        result_.sources.push_back(word);
        if (position) result_.source_positions.push_back(*position);
      } else if (result_.mode != Mode::kLink) {
        throw Uncached(Reason::kNotASource, word);
      }
    }
    if (result_.sources.empty())
      throw Uncached(inputs_.empty() ? Reason::kNoSource : Reason::kLink, Join(words, " "));
    if (!forwarded_.empty() && !seen_.contains("forward-unknown-to-host-compiler") &&
        !seen_.contains("forward-unknown-opts"))
      throw Uncached(Reason::kUnsupportedOption, forwarded_);
    if (!result_.lists_headers &&
        (seen_.contains("MF") || seen_.contains("MT") || seen_.contains("MP")))
      throw Uncached(Reason::kUnsupportedOption, "-MF, -MT or -MP without -MD");
    if (seen_.contains("jobserver")) result_.threads = 1;
    if (seen_.contains("objtemp")) Keep("temporary names", NameOf(result_.OutputPath()));
    if (seen_.contains("MF") && seen_.contains("o") && result_.mode == Mode::kDependencies)
      throw Uncached(Reason::kUnsupportedOption, "-M with both -o and -MF");
    return std::move(result_);
  }

 private:
  // nvcc takes more quotes off such text than off its command line, so they are part of the key.
  void ReadText(std::string_view text, int depth) {
    std::string marks(text);
    std::erase_if(marks, [](char c) { return !std::string_view("\"\\, \t\r\n").contains(c); });
    if (marks.find_first_of("\"\\") != std::string::npos)
      Keep("quotes in options file or variable", marks);
    Read(SplitFlags(text), depth);
  }

  void Read(const Strings& words, int depth) {
    for (size_t at = 0; at < words.size(); ++at) {
      const std::string_view word = words[at];
      const size_t first = at;
      if (!word.starts_with('-')) {
        if (word.empty() || word[0] == '@') throw Uncached(Reason::kUnsupportedOption, word);
        inputs_.emplace_back(word, depth == 0 ? std::optional(at) : std::nullopt);
        continue;
      }
      const size_t equals = word.find('=');
      std::optional<KnownOption> option = Find(word.substr(0, equals));
      std::string_view value;
      if (option && option->takes_value) {
        if (equals == std::string_view::npos && ++at == words.size())
          throw Uncached(Reason::kUnsupportedOption, word);
        value = equals == std::string_view::npos ? words[at] : word.substr(equals + 1);
      } else if (option &&
                 (option->role == OptionRule::kUncached || equals != std::string_view::npos)) {
        throw Uncached(Reason::kUnsupportedOption, word);
      } else if (!option && word.size() > 2 &&
                 (std::string_view("DUILlO").contains(word.substr(1, 1)) ||
                  (word[1] == 't' && IsDigit(word[2])))) {
        option = Find(word.substr(0, 2));
        value = word.substr(2);
      }
      if (!option) {
        forwarded_ = word;
        ReadHostOptions({std::string(word)}, result_);
      } else if (option->role == OptionRule::kLinkOnly) {
        if (option->name == "shared") Keep("-shared", "");
        continue;
      } else {
        if (option->takes_value && value.empty()) throw Uncached(Reason::kUnsupportedOption, word);
        Take(option->name, value, depth);
        if (IsOneOf(option->name, "o link")) continue;
      }
      for (size_t kept = first; depth == 0 && kept <= at; ++kept) {
        result_.compile_words.push_back(words[kept]);
        if (option && option->name == "x") result_.language_positions.push_back(kept);
      }
    }
  }

  void Take(std::string_view name, std::string_view value, int depth) {
    const bool repeated = !seen_.emplace(name).second;
    using Member = std::pair<std::string_view, std::string Arguments::*>;
    for (const auto& [its_name, member] :
         {Member{"o", &Arguments::output}, Member{"odir", &Arguments::output_folder},
          Member{"MF", &Arguments::depfile}, Member{"MT", &Arguments::target},
          Member{"ccbin", &Arguments::host_compiler}}) {
      if (name != its_name) continue;
      if (repeated && result_.*member != value) {
        if (name != "ccbin") throw Uncached(Reason::kUnsupportedOption, Format("-{} twice", name));
        Keep("-ccbin", "again");  // As when a wrapper adds one. nvcc warns, and takes the last.
      }
      // The shell would expand these on the way to the compiler.
      if (value.find_first_of("$`\"\\\n") != std::string_view::npos || value == "-")
        throw Uncached(Reason::kShellText, value);
      result_.*member = value;
      return;
    }
    if (name == "optf") {
      for (const std::string_view path : List(value)) ReadOptionsFile(std::string(path), depth);
    } else if (name == "t") {
      const auto threads = ParseNumber(value);
      if (!threads) throw Uncached(Reason::kUnsupportedOption, Format("-t {}", value));
      result_.threads = *threads == 0 ? AvailableCores() : *threads;
    } else if (name == "MP") {
      result_.phony_targets = true;
    } else if (IsOneOf(name, "I isystem include")) {
      using enum Setting::Kind;
      for (const std::string_view path : List(value))
        Keep(Format("-{}", name), path,
             name == "I"      ? kFolder
             : name[1] == 's' ? kSystemFolder
                              : kFile);
    } else if (name == "Xcompiler") {
      if (value.find_first_of("\"'\\") != std::string_view::npos) Keep("-Xcompiler", value);
      ReadHostOptions(SplitCommand(ReplaceAll(value, ",", " ")), result_);
    } else if (name != "jobserver") {
      Notice(name, value);
      Keep(Format("-{}", name), value, name == "D" ? Setting::Kind::kMacro : Setting::Kind::kText);
    }
  }

  // What an option means to the launcher, beyond being part of the key.
  void Notice(std::string_view name, std::string_view value) {
    for (const auto& [names, mode, suffix] : kPhases) {
      if (!IsOneOf(name, names)) continue;
      // nvcc lets -M stand beside -c, and then does not compile.
      const bool listing =
          std::minmax(result_.mode, mode) == std::minmax(Mode::kObject, Mode::kDependencies);
      if (result_.mode != Mode::kLink && (result_.mode != mode || result_.suffix != suffix) &&
          !listing)
        throw Uncached(Reason::kUnsupportedOption, Format("-{} after another phase", name));
      result_.mode = std::max(result_.mode, mode);
      result_.suffix = suffix;
    }
    if (IsOneOf(name, "M MM MD MMD")) {
      if (std::exchange(result_.lists_headers, true))
        throw Uncached(Reason::kUnsupportedOption, Format("-{} after another of its kind", name));
      result_.lists_system_headers = !name.starts_with("MM");
    }
    if (name == "apply-controls") result_.control_files.emplace_back(value);
    const bool passed_on = name.starts_with('X');
    result_.seeded |= name == "frandom-seed" || (passed_on && value.contains("random-seed"));
    result_.relocatable |= name == "dc" || (name == "rdc" && value != "false");
    result_.native_gpu |= IsOneOf(name, "arch code gencode") && value.contains("native");
    result_.names_files |= IsOneOf(name,
                                   "g G lineinfo dlto lto gen-opt-lto opt-info sanitize "
                                   "fdevice-sanitize src-in-ptx Xcicc optix-ir ltoir") ||
                           (IsOneOf(name, "arch code gencode") && value.contains("lto_"));
  }

  void ReadOptionsFile(const std::string& path, int depth) {
    constexpr int kDeepest = 16;
    const auto text =
        FileStamp::Of(path) ? TryReadFile(path) : std::unexpected(std::errc::invalid_argument);
    if (!text || depth > kDeepest) throw Uncached(Reason::kUnreadableInput, path);
    ReadText(*text, depth + 1);
  }

  static std::vector<std::string_view> List(std::string_view value) {
    // An options file has had its quotes taken off; here nvcc would still do so.
    if (value.size() > 2 && value.starts_with('"') && value.ends_with('"') && !value.contains(','))
      value = value.substr(1, value.size() - 2);
    if (value.find_first_of("$`\"\\\n") != std::string_view::npos)
      throw Uncached(Reason::kShellText, value);
    return Split(value, ",");
  }

  void Keep(std::string name, std::string_view value, Setting::Kind kind = Setting::Kind::kText) {
    result_.settings.push_back({std::move(name), std::string(value), kind});
  }

  Arguments result_;
  std::set<std::string_view> seen_;
  std::vector<std::pair<std::string, std::optional<size_t>>> inputs_;
  std::string forwarded_;
};

}  // namespace

bool IsKnownOption(std::string_view option) { return Find(option).has_value(); }

Arguments Arguments::Parse(const Strings& words) { return Parser().Parse(words); }

std::string Arguments::OutputPath() const {
  if (mode == Mode::kDependencies) return output.empty() ? depfile : output;
  if (!output.empty()) return output;
  return JoinPath(output_folder, WithoutSuffix(NameOf(sources[0]))).append(suffix);
}

std::string Arguments::DepfilePath() const {
  if (mode == Mode::kDependencies) return OutputPath();
  return depfile.empty() ? Format("{}.d", WithoutSuffix(OutputPath())) : depfile;
}

std::string Arguments::DepfileTarget() const {
  std::string name = target.empty() && mode != Mode::kDependencies ? output : target;
  if (name.empty()) name = Format("{}.o", WithoutSuffix(NameOf(sources[0])));
  return output_folder.empty() ? name : Format("{}/{}", output_folder, name);
}

}  // namespace archd::impl::launcher
