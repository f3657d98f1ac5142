#include "common/model/options.h"

#include <algorithm>
#include <utility>

#include "common/model/implicit_macros.h"
#include "common/model/option_table.h"

namespace archd::impl {
namespace {

constexpr size_t kNone = std::string_view::npos;

const OptionRule* FindListed(std::string_view name) {
  const OptionRule* rule = FindRule(name);
  return rule != nullptr && rule->treatment != OptionRule::kUnlisted ? rule : nullptr;
}

struct Spelling {
  const OptionRule* rule = nullptr;
  std::optional<std::string_view> value;
};

// With no rule if the table lacks it.
Spelling Recognize(std::string_view argument) {
  // NVRTC takes "-D X" as one argument.
  const size_t end = argument.find_first_of("= \t");
  if (const OptionRule* rule = FindListed(argument.substr(0, end))) {
    if (end == kNone) return {rule, {}};
    return {rule, Trim(argument.substr(end + 1))};
  }
  for (const std::string_view name : {argument.substr(0, 2), argument.substr(0, 8)}) {
    const OptionRule* rule = FindListed(name);
    if (rule == nullptr || rule->arity != OptionRule::kJoined) continue;
    const std::string_view value = argument.substr(name.size());
    // Not every word that starts with -l or -O is a library or a level.
    if (name == "-l" && !value.starts_with("cu") && value != "m" && value != "pthread") break;
    if ((name == "-O" && value.size() != 1) || (name == "-t" && !ParseNumber(value))) break;
    return {rule, value};
  }
  return {};
}

// nvcc's lists of paths have commas between their entries. "\," is a comma within one.
Strings SplitPaths(std::string_view list) {
  const std::string marked = ReplaceAll(list, "\\,", "\n");
  Strings paths;
  for (const std::string_view path : Split(marked, ","))
    paths.push_back(ReplaceAll(path, "\n", ","));
  return paths;
}

// The options for another tool. nvcc's shell takes the quotes off, as in PyTorch's "'-fPIC'".
std::vector<std::string_view> SplitToolOptions(std::string_view list) {
  return Split(list, ", \"'");
}

// nvcc hands its arguments to a shell, so values that reach it are words and nothing more.
void CheckWord(std::string_view name, std::string_view value) {
  if (!std::all_of(value.begin(), value.end(), [](char c) {
        return (IsIdentifierChar(c) && c != '$') || std::string_view("+-=,.").contains(c);
      })) {
    Fail(Code::kInvalid, "'{}' is not a valid value for {}", value, name);
  }
}

// Cuts at commas outside brackets and quotes. "\," is nvcc's spelling of a plain comma.
Strings SplitMacroList(std::string_view text) {
  Strings pieces(1);
  int depth = 0;
  char quote = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\\' && i + 1 < text.size()) {
      if (text[++i] != ',') pieces.back() += c;
      pieces.back() += text[i];
      continue;
    }
    if (quote != 0) {
      if (c == quote) quote = 0;
    } else if (c == '"' || c == '\'') {
      quote = c;
    } else if (std::string_view("(<[{").contains(c)) {
      ++depth;
    } else if (std::string_view(")>]}").contains(c)) {
      depth = std::max(depth - 1, 0);
    } else if (c == ',' && depth == 0) {
      pieces.emplace_back();
      continue;
    }
    pieces.back() += c;
  }
  return pieces;
}

bool StartsLikeMacro(std::string_view text, std::string_view followers) {
  const std::string_view name = ConsumeWhile(text, IsIdentifierChar);
  return !name.empty() && !IsDigit(name[0]) &&
         (text.empty() || followers.contains(text.substr(0, 1)));
}

// nvcc reads -DA=1,B=2 as two macros, and NVRTC as one.
Strings SplitMacros(std::string_view text) {
  const Strings pieces = SplitMacroList(text);
  Strings macros{pieces[0]};
  for (const std::string& piece : std::span(pieces).subspan(1)) {
    if (!StartsLikeMacro(piece, "=")) {
      macros.back() += "," + piece;
    } else if (piece.contains('=') || !macros.back().contains('=')) {
      macros.push_back(piece);
    } else {
      Fail(Code::kInvalid,
           "-D{} is ambiguous: nvcc would also define {}, NVRTC would not. Give a -D for each "
           "macro, or write \\, for a comma within the value",
           text, piece);
    }
  }
  return macros;
}

class Parser {
 public:
  void ParseAll(const Strings& arguments) {
    bool after_unlisted = false;
    for (size_t i = 0; i < arguments.size(); ++i) {
      const std::string_view argument = Trim(arguments[i]);
      if (argument.empty()) continue;
      auto [rule, value] = Recognize(argument);
      const bool may_be_value =
          std::exchange(after_unlisted, rule == nullptr && argument[0] == '-');
      if (rule == nullptr) {
        if (argument[0] != '-' && !may_be_value)
          Fail(Code::kInvalid, "'{}' is not a compiler option", argument);
        KeepUnlisted(argument);
        continue;
      }
      if (rule->treatment == OptionRule::kRefused) {
        Fail(Code::kInvalid, "the option '{}' is refused: {}", argument, rule->note);
      }
      if (rule->arity == OptionRule::kFlag) {
        if (value) Fail(Code::kInvalid, "the option '{}' takes no value", argument);
      } else if (!value && i + 1 < arguments.size()) {
        value = Trim(arguments[++i]);
      }
      if (rule->arity != OptionRule::kFlag && value.value_or("").empty()) {
        Fail(Code::kInvalid, "the option '{}' needs a value", argument);
      }
      Take(*rule, value.value_or(""));
    }
  }

  ParsedOptions Finish() {
    ParseHostOptions();
    Append(result_.include_folders, system_folders_);
    return std::move(result_);
  }

 private:
  void Take(const OptionRule& rule, std::string_view value) {
    const std::string_view name = rule.canonical_name();
    std::string lower;
    if (!rule.values.empty()) {
      value = lower = Lower(value);
      if (!IsOneOf(value, rule.values)) {
        Fail(Code::kInvalid, "'{}' is not a valid value for {}; it takes {}", value, name,
             rule.values);
      }
    }
    if (rule.treatment == OptionRule::kTranslated) return Translate(name, value);
    if (name == "--optimize" || name == "-fPIC")
      result_.host_options.push_back(Format("{}{}", rule.ShortName(name), value));
    if (rule.treatment == OptionRule::kDropped) return;
    CheckWord(name, value);
    Keep(name, value);
  }

  void Translate(std::string_view name, std::string_view value) {
    if (name == "--define-macro" || name == "--undefine-macro") {
      for (const std::string& macro : SplitMacros(value)) {
        if (!StartsLikeMacro(macro, name == "--define-macro" ? "=(" : "")) {
          Fail(Code::kInvalid, "'{}' does not start with the name of a macro", macro);
        }
        Keep(name, ReplaceAll(macro, ",", "\\,"));
      }
    } else if (name == "--include-path") {
      Append(result_.include_folders, SplitPaths(value));
    } else if (name == "--system-include") {
      Append(system_folders_, SplitPaths(value));
    } else if (name == "--device-c") {
      result_.canonical.emplace_back(kRelocatableOption);
      result_.unlinked = true;
    } else if (name == "--source-date-epoch") {
      constexpr uint64_t kEndOfYear9999 = 253'402'300'799;
      if (ParseNumber(value).value_or(UINT64_MAX) > kEndOfYear9999)
        Fail(Code::kInvalid, "{} is '{}', not seconds since 1970", kSourceDateVariable, value);
      Keep(name, value);
    } else if (name == "--host-option") {
      CheckWord(name, value);
      if (!IsHostOnlyOption(value) || ImplicitMacrosOf(value) == 0)
        Fail(Code::kInvalid, "'{}' is not a valid value for {}", value, name);
      if (value.ends_with("=native")) {
        Fail(Code::kInvalid,
             "the source reads macros of the host compiler's options, and {} would describe the "
             "daemon's CPU; name the CPU",
             value);
      }
      Keep(name, value);
    } else if (name == "--resource-usage") {
      Keep("--ptxas-options", "-v");
    } else if (name == "--ptxas-options") {
      TakePtxasOptions(value);
    } else if (name == "--tileiras-options") {
      for (const std::string_view word : SplitToolOptions(value)) {
        IsOneOf(word, "-O0 -O1 -O2 -O3") ? Keep(name, word)
                                         : KeepUnlisted(Format("-Xtileiras={}", word));
      }
    } else if (name == "--unlisted") {
      KeepUnlisted(value);
    } else if (name == "--compiler-options") {
      for (const std::string_view word : SplitToolOptions(value)) {
        if (IsHostLanguageOption(word)) {
          Keep(name, word);
        } else {
          host_options_.emplace_back(word);
        }
      }
    } else if (name == "-Xcudafe") {
      TakeFrontEndOptions(value);
    } else if (value.contains("\"")) {
      Fail(Code::kInvalid, "'{}' is not a valid value for {}", value, name);
    } else if (name == "--pre-include") {
      for (const std::string& path : SplitPaths(value)) Keep(name, ReplaceAll(path, ",", "\\,"));
    } else {
      Keep(name, value);
    }
  }

  void TakePtxasOptions(std::string_view list) {
    for (const std::string_view word : SplitToolOptions(list)) {
      CheckWord("-Xptxas", word);
      std::string_view name = word.substr(0, word.find('='));
      const bool is_value = ConsumeWhile(name, [](char c) { return c == '-'; }).empty();
      // A value stays beside its option.
      const bool follows_unlisted =
          !result_.canonical.empty() && result_.canonical.back().starts_with(kUnlistedOption);
      if (is_value ? word.contains('.') || follows_unlisted : !IsSafePtxasOption(name)) {
        KeepUnlisted(Format("-Xptxas={}", word));
      } else {
        Keep("--ptxas-options", word);
      }
    }
  }

  void TakeFrontEndOptions(std::string_view list) {
    const std::string separated = ReplaceAll(list, ",-", " -");
    for (const std::string_view word : Split(separated, " \"'")) {
      const std::string_view name = word.substr(0, word.find('='));
      const std::string_view rest = word.substr(name.size());
      if (!IsOneOf(name, "--diag_suppress --diag_warning --diag_error --display_error_number")) {
        KeepUnlisted(Format("-Xcudafe={}", word));
      } else if (rest.find_first_not_of("=,0123456789") != kNone) {
        // Only nvcc's front end knows diagnostics by name.
        CheckWord(name, rest);
        for (const std::string_view tag : Split(rest, "=,"))
          Keep("-Xcudafe", Format("{}={}", name, tag));
      } else {
        ParseAll({ReplaceAll(ReplaceAll(name, "_", "-"), "warning", "warn").append(rest)});
      }
    }
  }

  // Taken last, since an option and its value may each have their own -Xcompiler.
  void ParseHostOptions() {
    const Strings words = std::move(host_options_);
    for (size_t i = 0; i < words.size(); ++i) {
      const std::string& word = words[i];
      if (word == "-D" || word == "-U" || word == "-I" || word == "-isystem") {
        ParseAll({word, ++i < words.size() ? words[i] : ""});
      } else if (word.starts_with("-D") || word.starts_with("-U") || word.starts_with("-I") ||
                 word.starts_with("-isystem")) {
        ParseAll({word});
      } else if (!IsHostOnlyOption(word)) {
        KeepUnlisted("-Xcompiler=" + word);
      } else if (ImplicitMacrosOf(word) != 0) {
        result_.host_options.push_back(word);
      }
    }
  }

  void KeepUnlisted(std::string_view word) {
    CheckWord("an option that archd does not know", word);
    result_.canonical.push_back(Format("{}{}", kUnlistedOption, word));
  }

  void Keep(std::string_view name, std::string_view value) {
    std::string& option = result_.canonical.emplace_back(name);
    if (!value.empty()) option.append("=").append(value);
  }

  ParsedOptions result_;
  Strings system_folders_;
  Strings host_options_;
};

}  // namespace

ParsedOptions ParseOptions(const Strings& arguments) {
  Parser parser;
  parser.ParseAll(arguments);
  return parser.Finish();
}

void RequireListed(const Strings& canonical) {
  for (std::string_view option : canonical) {
    if (!Consume(option, kUnlistedOption)) continue;
    Fail(Code::kInvalid,
         "unknown compiler option '{}'; `archctl build --options` lists those known. Only the "
         "daemon's owner may pass others, through its Unix socket",
         option);
  }
}

std::string IncludeOption(std::string_view folder) {
  return "--include-path=" + ReplaceAll(folder, ",", "\\,");
}

}  // namespace archd::impl
